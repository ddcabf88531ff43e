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
