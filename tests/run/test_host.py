"""A kill for memory, told from a person's by the kernel's own count."""

import os

import pytest

from tfcheck.run import host as module
from tfcheck.run.host import Host
from tfcheck.run.observed import Observed
from tfcheck.run.restart import may_cure_kill


@pytest.mark.parametrize(
    ("kills_after", "share", "certain"),
    [
        pytest.param(4, 0.1, True, id="the count rose"),
        pytest.param(3, 0.95, False, id="memory was nearly full"),
        pytest.param(3, 0.1, None, id="kill -9"),
    ],
)
def test_evidence(kills_after, share, certain, monkeypatch):
    monkeypatch.setattr(module, "_kernel_kills", lambda: 3)
    host = Host(os.getpid())
    host.sample(1, training=True)
    host.limit = host.now / share
    monkeypatch.setattr(module, "_kernel_kills", lambda: kills_after)
    assert (host.kill_evidence() or [None, None])[1] is certain


def phase(steps, epochs_left):
    return {"steps": steps, "step": steps % 10 or 10, "steps_per_epoch": 10, "epochs_left": epochs_left}


@pytest.mark.parametrize(
    ("at_first_step", "current", "expected"),
    [
        pytest.param(None, None, False, id="while loading"),
        pytest.param(80, None, False, id="preloaded data"),
        pytest.param(20, None, True, id="the first step"),
        pytest.param(20, phase(50, 0), True, id="the first step of the next phase"),
        pytest.param(20, phase(47, 5), False, id="a leak"),
    ],
)
def test_a_restart_is_only_for_a_kill_that_the_batch_can_explain(at_first_step, current, expected):
    host, run = Host(os.getpid()), Observed()
    host.limit, host.at_first_step, run.phase = 100, at_first_step, current
    assert may_cure_kill(run, host) is expected
