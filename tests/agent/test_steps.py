"""Steps, epochs and phases, counted from loops of many shapes. No TensorFlow: `update()` stands for a step's work."""

import builtins
import sys
import textwrap

import pytest

from tests.agent.harness import Events, halt, run_source
from tfcheck.agent.script_hooks import script_hooks
from tfcheck.agent.session import Session
from tfcheck.agent.steps import Steps

LOOPS = {
    "epochs of batches": ("for epoch in range(3):\n for batch in data: update()", [(15, 3, 3, 5)]),
    "two updates are one step": ("for epoch in range(1, 3):\n for batch in data: update(); update()", [(10, 2, 2, 5)]),
    "two phases": (
        "for epoch in range(2):\n for batch in data: update()\nfor epoch in range(3):\n for batch in data: update()",
        [(10, 2, 2, 5), (15, 3, 3, 5)],
    ),
    "one function for both phases": (
        "def train(epochs):\n for epoch in range(epochs):\n  for batch in data: update()\ntrain(1); train(2)",
        [(5, 1, 1, 5), (10, 2, 2, 5)],
    ),
    "a short last batch is skipped": (
        "for epoch in range(2):\n for step, batch in enumerate(data):\n  if step == 4: break\n  update()",
        [(8, 2, 2, 4)],
    ),
    "the critic first": (
        "for epoch in range(2):\n for index in range(4):\n  for turn in range(3): update(turn)\n  update()",
        [(8, 2, 2, 4)],
    ),
    "the critic last": (
        "for epoch in range(2):\n for index in range(4):\n  update()\n  for turn in range(3): update(turn)",
        [(8, 2, 2, 4)],
    ),
    "both networks in loops of their own": (
        "for epoch in range(2):\n for batch in data:\n  for _ in range(3): update()\n  for _ in range(2): update()",
        [(10, 2, 2, 5)],
    ),
    "steps that draw their batch": ("for epoch in range(2):\n for _ in range(3): update()", [(6, 2, 2, 3)]),
    "no epochs": ("for step in range(7): update()", [(7, None, None, None)]),
    "while": (
        "epoch = 0\nwhile epoch < 2:\n epoch += 1; n = 0\n while True:\n  n += 1; update()\n  if n == 3: break",
        [(6, 2, None, 3)],
    ),
    "resumed": ("for epoch in range(5, 7):\n for batch in data: update()", [(10, 7, None, 5)]),
    "validation between epochs": (
        "for epoch in range(2):\n for batch in data: update()\n for batch in data: len(batch)",
        [(10, 2, 2, 5)],
    ),
    "a loop that we cannot see": ("for epoch in range(2):\n list(map(update, data))", [(10, None, None, None)]),
    "two updates in some steps": (
        "for epoch in range(2):\n for step in range(6):\n  update()\n  if step % 2: update()",
        [(12, 2, 2, 6)],
    ),
    "a loop that we cannot see begins late": (
        "for step in range(6): list(map(update, data if step > 2 else [0]))",
        [(3 + 4 + 5 + 5, None, None, None)],
    ),
    "an error is no end of an epoch": (
        "try:\n for epoch in range(2):\n  for step in range(5): update(); 1 / (2 - step)\nexcept Exception: pass",
        [(3, 1, 2, None)],
    ),
}


@pytest.mark.parametrize(("source", "expected"), LOOPS.values(), ids=LOOPS)
def test_counts(source, expected, tmp_path, monkeypatch):
    events = Events()
    session = Session(events, "auto", False, halt)
    session.steps = steps = Steps(session.guard, lambda: None, lambda _: {})
    monkeypatch.setattr(builtins, "__tfcheck__", script_hooks(session), raising=False)
    monkeypatch.setattr(sys, "steps", steps, raising=False)
    prelude = "import sys\ndata = [[0.0]] * 5\ndef update(*_): sys.steps.update()\n"
    run_source(prelude + textwrap.dedent(source), tmp_path / "train.py", session)
    assert [(each.steps, each.epoch, each.epochs, each.steps_per_epoch) for each in steps.phases] == expected
    assert (steps.total, events) == (sum(each[0] for each in expected), [])
