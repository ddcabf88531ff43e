"""A script that prints very fast is judged as if each of its lines had been read."""

import random

import pytest

from tfcheck.agent.steps import Phase
from tfcheck.counters.totals import judge_totals
from tfcheck.run import thinning
from tfcheck.run.observed import Observed
from tfcheck.training.rules import judge


def judged(seed):
    """The findings of a seeded run, and how many of its losses were read."""
    rng, run, lines = random.Random(seed), Observed(), []
    length, together, first = rng.choice([7, 50, 800, 1700]), rng.randint(10, 200), rng.randint(0, 1)
    epochs = 4000 // length + 1
    total, bad_from = rng.choice([length, length, length // 3, epochs]), rng.choice([None, rng.randint(1500, 3500)])
    for step in range(1, epochs * length + 1):
        epoch, within = divmod(step - 1, length)
        loss = "nan" if bad_from and step >= bad_from else f"{rng.uniform(0.1, 20):.4f}"
        lines.append((f"Epoch: [{epoch + first}/{epochs}] step: [{within + first}/{total}] loss: {loss}", 1, step))
        if len(lines) == together or step == epochs * length:
            phase = {**Phase(1, None, 0).facts(), "epochs": epochs, "steps_per_epoch": length if epoch else None}
            run.add({"event": "progress", "steps": step, "phase": 1, "phases": [phase]})
            run.add({"event": "printed", "gap": False, "lines": lines})
            lines = []
    findings = [*judge(run.facts()), *judge_totals(run.printed.phases)]
    assert ("nan-loss" in [each.code for each in findings]) == bool(bad_from)
    return [(each.code, each.message) for each in findings], run.training.series["loss"].count


@pytest.mark.parametrize("seed", range(24))
def test_the_findings_are_the_same(seed, monkeypatch):
    findings, readings = judged(seed)
    monkeypatch.setattr(thinning, "ALL_READ", 10**9)
    all_findings, all_readings = judged(seed)
    assert findings == all_findings
    assert readings < all_readings


def test_the_lines_of_a_validation_are_all_read(monkeypatch):
    monkeypatch.setattr(thinning, "ALL_READ", 0)
    lines = [(f"image {number}, PSNR 2{number % 10}.0", 1, 500) for number in range(100)]
    assert list(thinning.Thinning().kept(lines)) == [(line, False) for line in lines]
