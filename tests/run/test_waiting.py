"""When the time before a step counts as waiting for data."""

import pytest

from tfcheck.agent.steps import Phase
from tfcheck.run.observed import Observed


@pytest.mark.parametrize(
    ("wait_ms", "replicas", "is_waiting"),
    [
        pytest.param(4, 1, False, id="handing over a batch"),
        pytest.param(8, 1, True, id="more than that"),
        pytest.param(8, 2, False, id="handing one to each of two replicas"),
        pytest.param(12, 2, True, id="more than that too"),
    ],
)
def test_handing_over_is_no_wait(wait_ms, replicas, is_waiting):
    run, phase = Observed(), Phase(1, None, 0)
    phase.times.extend([(1.0, 1 + wait_ms / 1000, 1.02)] * 200)
    run.add({"event": "batch-size", "sizes": [8], "replicas": replicas})
    run.add({"event": "progress", "steps": 200, "phase": 1, "phases": [phase.facts()]})
    assert (run.facts().input_wait is not None) == is_waiting


def verdicts(waits_ms, **pipeline):
    """Whether the run is found to wait, after each ten steps."""
    run, phase = Observed(), Phase(1, None, 0)
    phase.pipeline = pipeline
    for wait_ms in waits_ms:
        phase.times.extend([(1.0, 1 + wait_ms / 1000, 1.01 + wait_ms / 1000)] * 10)
        run.add({"event": "progress", "steps": 1, "phase": 1, "phases": [phase.facts()]})
        yield run.facts().input_wait is not None


def test_a_wait_that_is_over_is_forgotten():
    found = list(verdicts([500] * 4 + [0] * 8))
    assert found[1] and not found[-1]


def test_a_cache_is_given_time_to_fill():
    assert not any(verdicts([500] * 4 + [0] * 8, cached=True))
    assert list(verdicts([500] * 10, cached=True))[-1]
