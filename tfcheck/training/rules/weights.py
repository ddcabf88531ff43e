"""Networks that do not learn."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from tfcheck.agent.roles import is_discriminator
from tfcheck.findings import Finding, Severity
from tfcheck.training.facts import USUAL_EPOCH_STEPS, FrozenReason, FrozenWeights, TrainingFacts
from tfcheck.training.names import Kind, is_validation, kind_of
from tfcheck.training.rules.losses import discriminator_has_won
from tfcheck.training.series import Series

ZERO_GRADIENTS = (
    "Look for a loss weight of 0, rounding or clipping of the output, units that a high rate has killed or saturated, "
    "or a list of weights from before the model was rebuilt."
)
REASONS: dict[FrozenReason | None, tuple[str, str]] = {
    "zero-rate": (
        "its learning rate is 0, or too small to move it",
        "Check the rate, and its schedule or callback: a decay may have gone too far.",
    ),
    "no-gradients": (
        "its gradients are None",
        "Compute the loss inside the tape from the network's output, with no NumPy, integer cast or stop_gradient "
        "between them, and ask for the gradients of that same network's weights.",
    ),
    "zero-gradients": ("its gradients are zero, or too small to move it", ZERO_GRADIENTS),
    "coasting": ("its gradients are zero, and only momentum or weight decay moves it", ZERO_GRADIENTS),
    "undone": (
        "it has gradients, but its updates leave no trace",
        "Look for a restore, load_weights or set_weights in the loop. If there is none, raise the learning rate.",
    ),
    "skipped": (
        "loss scaling skips every update, since its gradients are never finite",
        "Add an epsilon inside sqrt, pow and log, whose gradient at 0 is infinite, and compute the loss in float32.",
    ),
    "left-out": (
        "no optimizer is given its weights",
        "Pass its own trainable_variables to its tape.gradient() and apply_gradients().",
    ),
    "not-trainable": (
        "it has no trainable weights",
        "Keras 2 reads trainable at compile(), so compile the network before you freeze it. Keras 3 reads it at the "
        "first step, so set trainable = True around the network's own training step.",
    ),
    "rebuilt": (
        "the step trains another copy of it",
        "Build the model once. Save it with save_weights(), and do not rebuild or reload it into a new object. "
        "If the copy is a moving average, see that it is updated.",
    ),
    "not-updated": (
        "no optimizer is given its weights any more",
        "See that its step is still called, and that nothing has set its trainable to False.",
    ),
    None: (
        "",
        "Check that the optimizer is given this network's current weights, that they are trainable, and that the "
        "learning rate is above 0.",
    ),
}
SAME_READINGS = 5
SAME_DIGITS = 4
# A loss that converges creeps into its last value; one that freezes jumps there.
ABRUPT = 0.003


def weights_frozen(facts: TrainingFacts) -> Iterator[Finding]:
    measured = [_measured(each) for each in facts.frozen if not _has_won(facts, each)]
    if measured:
        first, *others = measured
        yield replace(first, evidence="\n".join([first.evidence, *(each.message for each in others)]))
    if facts.frozen:
        return
    losses = [name for name in facts.series if kind_of(name) is Kind.LOSS and not is_validation(name)]
    stuck = {name: count for name, series in facts.series.items() if (count := _stuck_readings(facts, series))}
    # A term of the loss may be constant, and a script may repeat its latest PSNR on every line until the next.
    names = (losses if all(name in stuck for name in losses) else []) or [
        name
        for name in stuck
        if (kind_of(name) is Kind.PSNR or (kind_of(name) is Kind.LOSS and is_validation(name)))
        and stuck[name] >= SAME_READINGS + (kind_of(name) is not Kind.PSNR)
        and _is_fresh_each_time(facts, name, stuck[name])
    ]
    if names:
        name = names[0]
        evidence = f"{name} is {facts.series[name].recent[-1].value:.10g} in each of its last {stuck[name]} readings"
        yield Finding("weights-frozen", Severity.WARNING, "The weights seem not to change", evidence, REASONS[None][1])


def _has_won(facts: TrainingFacts, frozen: FrozenWeights) -> bool:
    """A discriminator that has won has nothing left to learn, and its collapse is the finding."""
    is_spent = frozen.reason in ("zero-gradients", "coasting") and is_discriminator(frozen.network or "")
    return is_spent and discriminator_has_won(facts)


def _measured(frozen: FrozenWeights) -> Finding:
    because, fix = REASONS[frozen.reason]
    name = frozen.network or ""
    subject = f"T{name[1:]}" if name.startswith("the ") else f"The network {name}" if name else "A network"
    verb = "learnt" if frozen.reason == "coasting" else "changed"
    state = "is not being trained" if frozen.step is None else f"has not {verb} since step {frozen.step:,}"
    evidence = frozen.evidence or "Its weights are the same from one check to the next"
    if frozen.just_before:
        evidence += f"\nJust before: {frozen.just_before}"
    message = f"{subject} {state}" + (f": {because}" if because else "")
    return Finding("weights-frozen", Severity.ERROR, message, evidence, fix, where=frozen.where)


def _stuck_readings(facts: TrainingFacts, series: Series) -> int:
    """How many of the latest readings are identical in enough digits to rule out chance, or 0."""
    runs = [(value, len(list(same))) for value, same in groupby(point.value for point in series.detailed)]
    if not runs:
        return 0
    value, count = runs[-1]
    if not math.isfinite(value) or (count < SAME_READINGS and not _is_stuck_in_excerpt(facts, series, count)):
        return 0
    first, second = series.points[:2]
    # No loss has converged by its first epoch, so one that has been the same since then needs a digit less.
    since_start = len(runs) == 1 and 1 < first.step <= second.step - first.step
    if float(f"{value:.{SAME_DIGITS - 1 - since_start}g}") == value:
        return 0
    if len(runs) > 1 and (abs(runs[-2][0] - value) < ABRUPT * abs(value) or any(n > 2 for _, n in runs[:-1])):
        return 0
    return count


def _is_stuck_in_excerpt(facts: TrainingFacts, series: Series, count: int) -> bool:
    """Fewer readings need a digit more, and enough steps between them that each was computed anew."""
    same = series.detailed[-count:]
    value = same[-1].value
    return (
        facts.fills_excerpt(series, same, 3)
        and facts.steps_between(same[0], same[-1]) >= USUAL_EPOCH_STEPS
        and float(f"{value:.{SAME_DIGITS}g}") != value
    )


def _is_fresh_each_time(facts: TrainingFacts, name: str, stuck: int) -> bool:
    series = facts.series[name]
    gap = facts.steps_between(series.recent[-2], series.recent[-1])
    losses = [each for key, each in facts.series.items() if kind_of(key) is Kind.LOSS]
    nothing_moves = bool(losses) and all(len({point.value for point in each.recent}) == 1 for each in losses)
    return gap > 1 and (series.count > stuck or name.startswith("val_") or gap >= 1000 or nothing_moves)
