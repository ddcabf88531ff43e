import pytest

from tfcheck.agent.recovery import step
from tfcheck.agent.session import Session


@pytest.fixture
def short_runs(monkeypatch):
    """No snapshot is cheap enough to be taken without need. Lists each run that was begun the short way."""
    monkeypatch.setattr(step, "SNAPSHOT_ALLOWANCE_SECONDS", 0)
    monkeypatch.setattr(step, "SNAPSHOT_SHARE", 0)
    runs, plain = [], Session.is_routine
    monkeypatch.setattr(Session, "is_routine", lambda *given: plain(*given) and not runs.append(1))
    return runs
