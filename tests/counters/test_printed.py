import random

import pytest

from tfcheck.counters.printed import MOST_PHASES, Measured, PrintedCounters
from tfcheck.counters.totals import judge_totals
from tfcheck.logs.progress import read_progress

STEP, EPOCH = "step-total-wrong", "epoch-total-wrong"


def printed(counters, line, measured=None):
    for record in read_progress(line):
        counters.add(record, measured)
    return [finding.code for finding in judge_totals(counters.phases)]


def live(line, *, steps=20, epochs=5, until=100, counters=None, phase=0):
    """The findings after `until` steps of a run that prints `line(epoch, step)` after each."""
    counters = counters or PrintedCounters()
    for done in range(min(until, steps * epochs)):
        found = printed(counters, line(*divmod(done, steps)), Measured(steps, epochs, 1000 * phase + done + 1, phase))
    return found


@pytest.mark.parametrize(
    ("epoch_total", "step_total", "expected"),
    [(5, 6, [STEP]), (5, 125, [STEP]), (5, 0, [STEP]), (1, 20, [EPOCH]), (200, 20, [EPOCH]), (5, 20, [])],
)
def test_a_live_run_is_judged_within_two_steps(epoch_total, step_total, expected):
    assert live(lambda e, s: f"Epoch: [{e}/{epoch_total}] step: [{s}/{step_total}] mse: 0.1", until=2) == expected


RIGHT = {
    "from 1": lambda e, s: f"Epoch {e + 1}/5 step {s + 1}/20 loss: 0.1",
    "rounded down": lambda e, s: f"Epoch {e + 1}/5 step {s + 1}/19 loss: 0.1",
    "rounded up": lambda e, s: f"Epoch {e}/5 step {s}/21 loss: 0.1",
    "last index as total": lambda e, s: f"Epoch {e}/4 step {s}/19 loss: 0.1",
    "resumed": lambda e, s: f"Epoch {e + 30}/35 step {s}/20 loss: 0.1",
    "steps of the whole run": lambda e, s: f"Epoch {e}/5 step {e * 20 + s}/100 loss: 0.1",
    "a budget of steps": lambda e, s: f"epoch {e} iter {e * 20 + s}/400000 loss: 0.1",
    "samples": lambda e, s: f"Train Epoch: {e}/5 [{s * 16}/320] Loss: 0.1",
    "validation": lambda e, s: f"Epoch {e}/5 step {s}/20 loss: 0.1" + "\n[0/500] time: 1\n[1/500] time: 1" * (s == 19),
    "unmarked validation": lambda e, s: (
        f"Epoch {e}/5 step {s}/20 loss: 1" + f"\nEpoch {e}/5 step 1/3 loss: 1" * (s == 19)
    ),
    "a score": lambda e, s: f"Epoch {e}/5 loss: 0.1 right: {s}/99",
    "Keras": lambda e, s: f"Epoch {e + 1}/50\n" * (s == 0) + f"{s + 1}/20 [=>] - loss: 0.1",
}


@pytest.mark.parametrize("until", [2, 21, 100])
@pytest.mark.parametrize("name", RIGHT)
def test_right_totals_are_never_reported(name, until):
    assert live(RIGHT[name], until=until) == []


def test_a_total_borrowed_from_the_phase_before_is_caught_even_one_off():
    counters = PrintedCounters()
    assert live(lambda e, s: f"Epoch: [{e}/2] step: [{s}/20] mse: 0.1", epochs=2, counters=counters) == []
    gan = live(lambda e, s: f"Epoch: [{e}/2] step: [{s}/20] d_loss: 1", epochs=3, until=1, counters=counters, phase=1)
    assert gan == [EPOCH]


def test_a_length_that_is_measured_later():
    counters = PrintedCounters()
    for step in range(4):
        assert printed(counters, f"Epoch: [0/1] step: [{step}/125] mse: 0.1", Measured(step=step + 1)) == []
    counters.measure(Measured(steps_per_epoch=4))
    (finding,) = judge_totals(counters.phases)
    assert finding.message == "The script prints a step total of 125, but an epoch has 4 steps"


@pytest.mark.parametrize("seed", range(200))
def test_any_loop_in_a_log(seed):
    noise = random.Random(seed)
    every, base = noise.choice([1, 1, 5, 10]), noise.randrange(2)
    steps = noise.randrange(4 * every, 120)
    total = noise.choice([steps, steps - 1, steps + 1, steps // 8, steps * 3])
    lines = [
        f"Epoch [{epoch + base}/3] step [{step}/{total}] loss: 0.1"
        for epoch in range(3)
        for step in range(base, steps + base)
        if step % every == 0
    ]
    counters = PrintedCounters()
    assert printed(counters, "\n".join(lines)) == ([] if abs(total - steps) <= 1 else [STEP])
    assert counters.phases[0].counter.steps_per_epoch == (steps if every == 1 else None)


def test_lines_left_out_do_not_end_an_epoch():
    counters = PrintedCounters()
    for epoch in range(3):
        counters.skip()
        assert printed(counters, "\n".join(f"Epoch [{epoch}/9] step [{step}/99] loss: 1" for step in range(3))) == []


def test_fit_called_for_one_epoch_at_a_time():
    bar = "9/9 [===] - loss: 0.1"
    assert printed(PrintedCounters(), "".join(f"epoch {n}\nEpoch 1/1\n{bar}\n" for n in range(1, 4)) + "epoch 4") == []


def test_memory_is_bounded():
    counters = PrintedCounters()
    printed(counters, "".join(f"Epoch {n % 2}/2 step 1/{n + 1} loss: 1\n" for n in range(1000)))
    assert (len(counters.phases), counters.phases[-1].number) == (MOST_PHASES, 500)
