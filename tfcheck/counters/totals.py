"""The rules about printed totals: `[100/6]`, `[31/0]` and `Epoch: [3/1]`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tfcheck.counters.printed import Phase, StepCounter
from tfcheck.findings import Finding, Severity
from tfcheck.wording import counted

REPAIR = "`tfcheck fix SCRIPT` shows the edit."


def judge_totals(phases: Sequence[Phase]) -> list[Finding]:
    """One finding for the step totals and one for the epoch totals, however many phases have them wrong."""
    return [*_step_total_wrong(phases), *_epoch_total_wrong(phases)]


def _step_total_wrong(phases: Sequence[Phase]) -> Iterator[Finding]:
    wrong = [(phase, each) for phase in phases for each in phase.counters.values() if _steps_disagree(phase, each)]
    if not wrong:
        return
    evidence = [counter.end_quote or counter.quote for _, counter in wrong[:3]]
    phase, counter = wrong[0]
    true = counter.steps_per_epoch or phase.measured.steps_per_epoch
    if true:
        length = counted(true, "step")
    elif counter.epoch_end is not None and counter.highest == counter.epoch_end:
        length = f"about {counted(counter.epoch_end + (counter.stride + 1) // 2, 'step')}"
    else:
        length = f"at least {counted(counter.highest + (counter.lowest == 0), 'step')}"
    yield Finding(
        "step-total-wrong",
        Severity.WARNING,
        f"The script prints a step total of {counter.total:,}, but an epoch has {length}",
        "\n".join(evidence),
        "The total should be images // batch; tensorlayer/SRGAN and its forks divide the number of epochs instead.\n"
        f"Unless that number also feeds take() or a schedule, only the display is wrong. {REPAIR}",
    )


def _steps_disagree(phase: Phase, counter: StepCounter) -> bool:
    """A total that is one off is taken for right: a short last batch may be counted or not."""
    total = counter.total
    # Keras counts for itself, and a bar that stops short is `input-ran-out`.
    if total is None or counter.style == "keras":
        return False
    if total == 0 or counter.highest + (counter.lowest == 0) > total + 1:
        # Nothing parts a bare count from a number that is printed just before it, so one such reading is no proof.
        return counter.style != "bare" or counter.last > total or counter.restarts > 1 or counter.epoch_end is not None
    true, epochs = phase.measured.steps_per_epoch, phase.measured.epochs or phase.epoch_total
    if true is not None and abs(total - true) <= 1:
        return False
    if counter.epoch_end is not None:
        # tqdm prints by the clock, so its last reading may be further from the end.
        return counter.highest + counter.stride * (3 if counter.style == "tqdm" else 1) + 1 < total
    is_step_counter = counter.follows_steps or (counter.measured_step is None and counter.stride == 1)
    if true is None or not is_step_counter or counter is not phase.counter:
        return False
    if total < true:
        return phase.last_epoch is not None
    # A larger total may be the budget of the whole run, unless the epochs are numbered to another.
    return (
        phase.epoch_total is not None and counter.highest <= true and abs(total - true * (epochs or 1)) > (epochs or 1)
    )


def _epoch_total_wrong(phases: Sequence[Phase]) -> Iterator[Finding]:
    for before, phase, after in zip([None, *phases], phases, [*phases[1:], None]):
        borrowed = before is not None and before.epoch_total == phase.epoch_total and _ran_to_total(before)
        if not _epochs_disagree(phase, after, borrowed):
            continue
        true = phase.measured.epochs
        truth = f"the loop runs {counted(true, 'epoch')}" if true else f"reaches epoch {phase.numbered_epoch:,}"
        cause = "This phase prints the total of the phase before it. " if borrowed else ""
        yield Finding(
            "epoch-total-wrong",
            Severity.WARNING,
            f"The script prints an epoch total of {phase.epoch_total:,}, but {truth}",
            phase.epoch_quote,
            f"{cause}Print the bound of the loop that is running. {REPAIR}",
        )
        return


def _ran_to_total(phase: Phase) -> bool:
    return phase.last_epoch is not None and phase.last_epoch + (phase.first_epoch == 0) == phase.epoch_total


def _epochs_disagree(phase: Phase, after: Phase | None, borrowed: bool) -> bool:
    total, first, last, true = phase.epoch_total, phase.first_epoch, phase.numbered_epoch, phase.measured.epochs
    if total is None or first is None or last is None:
        return False
    # "Epoch 9/9" from 0 is right where the total is the last index, which the phase before can rule out.
    if last + (borrowed and first == 0) > total:
        return True
    if true is None or any(counter.style == "keras" for counter in phase.counters.values()):
        return False
    numbered_through = after is not None and after.epoch_total == total and (after.first_epoch or 0) > last
    # A resumed loop is shorter than its total by the epochs already done.
    right = {true, true + first} | (set() if borrowed and first == 0 else {true + first - 1})
    return total not in right and not numbered_through
