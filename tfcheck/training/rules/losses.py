"""Losses that show a run gone wrong."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator
from itertools import takewhile

from tfcheck.findings import Finding, Severity
from tfcheck.training.facts import EXCERPT_READINGS, EXCERPT_STEPS, TrainingFacts
from tfcheck.training.names import Kind, is_generator_loss, is_validation, kind_of, may_be_score
from tfcheck.training.series import Point, Series
from tfcheck.wording import counted

# A float16 loss overflows now and then under loss scaling, and that step is skipped.
BAD_READINGS = 3
FIRST_STEPS = 5
# SRGAN's discriminator loss is often low and comes back; only one that rounds to 0.000 and stays there counts.
WON = 0.001
LASTING_READINGS = 20
# A loss that is learning differs from batch to batch by far more than the half percent allowed here.
PINNED_READINGS = 12
# The generator's loss where the discriminator gives its images less than one chance in 20,000.
SATURATED = 10
HAS_WON = "The discriminator wins every time, so the generator learns little from it"
GUESSING = (math.log(2), 2 * math.log(2))


def nan_loss(facts: TrainingFacts) -> Iterator[Finding]:
    lasting = [name for name in facts.bad_since if _lasts(facts, name)]
    first = min(lasting, key=lambda name: (is_validation(name), facts.bad_since[name][0]), default=None)
    seen = facts.non_finite
    step, place = facts.bad_since[first] if first else (None, None)
    evidence, preposition = [], "at"
    if first:
        finite = [point.value for point in facts.series[first].detailed if math.isfinite(point.value)]
        before = f"; its last finite value was {finite[-1]:g}" if finite else " from its first reading"
        evidence.append(f"{first} is {facts.series[first].recent[-1].value}{before}")
    if seen:
        if seen.step is not None and (step is None or seen.step <= step):
            step, place, preposition = seen.step, None, "at" if seen.is_exact else "by"
        what = "BatchNorm statistics" if seen.what == "statistics" else seen.what
        subject = f"The {what}" + (f" of {seen.network}" if seen.network else "")
        evidence.append(seen.evidence or f"{subject} hold NaN or infinity")
        if seen.save_prevented:
            evidence.append(f"Stopped before they were saved to {seen.save_prevented}")
    elif first:
        subject = "The validation loss" if is_validation(first) else "The loss"
    else:
        return
    when = f" at {place}" if place else f" {preposition} step {step:,}" if step is not None else ""
    fix = (
        "Add an epsilon inside sqrt and log, take cross-entropy from logits, lower the learning rate or clip "
        "gradients, and scale the loss under float16. Resume from the last finite checkpoint: later ones are spoilt."
    )
    if seen and seen.what == "statistics":
        fix = (
            "They change in the forward pass, so skipping an update does not protect them. Check each batch for NaN "
            "before the network sees it, and resume from the last finite checkpoint."
        )
    elif step is not None and step <= FIRST_STEPS:
        fix = (
            "It was bad from the start, so check the inputs for NaN, and run `tfcheck env`: a CUDA older than the card "
            f"computes NaN with no error. If both are sound:\n{fix}"
        )
    severity = Severity.WARNING if not seen and is_validation(first or "") else Severity.ERROR
    yield Finding("nan-loss", severity, f"{subject} stopped being finite{when}", "\n".join(evidence), fix)


def _lasts(facts: TrainingFacts, name: str) -> bool:
    recent = facts.series[name].recent
    bad = sum(1 for _ in takewhile(lambda point: not math.isfinite(point.value), reversed(recent)))
    others = [other for other in facts.series if kind_of(other).is_loss and other not in facts.bad_since]
    # A term that is not computed yet shows as the mean of nothing, beside losses that are fine.
    if BAD_READINGS <= bad == len(recent) and others and kind_of(name) is not Kind.LOSS:
        return False
    return bad >= BAD_READINGS or facts.ended


def discriminator_has_won(facts: TrainingFacts) -> bool:
    return any(finding.message == HAS_WON for finding in discriminator_collapse(facts))


def discriminator_collapse(facts: TrainingFacts) -> Iterator[Finding]:
    yield from list(_collapse(facts)) or _collapse(TrainingFacts(facts.step_losses, adversarial=facts.adversarial))


def _collapse(facts: TrainingFacts) -> Iterator[Finding]:
    losses = {
        name: series.detailed
        for name, series in facts.series.items()
        if kind_of(name) is Kind.DISCRIMINATOR_LOSS and not is_validation(name) and series.count
    }
    if not losses:
        return
    losses = {name: points for name, points in losses.items() if not may_be_score(name)} or losses
    name, points = next(iter(losses.items()))
    adversarial = [series.detailed for key, series in facts.series.items() if kind_of(key) is Kind.ADVERSARIAL_LOSS]
    # A loss printed as 0 while the generator is pretrained has never been anything else.
    has_trained = any(point.value for each in (*losses.values(), *adversarial) for point in each)
    has_won = has_trained and all(_persists(facts, _stretch_near(each, 0, WON)) for each in losses.values())
    if has_won or all(_wins_in_excerpt(facts, each, has_trained=has_trained) for each in losses):
        stretch = _stretch_near(points, 0, WON)
        message = HAS_WON
        fix = "Pretrain the generator on pixel loss, lower the discriminator's learning rate, or smooth its labels."
    elif all(_is_guessing(facts, facts.series[each]) for each in losses):
        stretch = _guessing_stretch(facts, points)
        message = "The discriminator only guesses: its loss is pinned at that of a coin toss"
        fix = (
            "Check that it is trainable in its own step and that no sigmoid precedes a loss from logits. If so, it is "
            "too weak for the generator: raise its learning rate or its size."
        )
    else:
        return
    span = counted(stretch[-1].step - stretch[0].step + 1, "epoch" if facts.counts_epochs else "step")
    evidence = f"{name} has stayed at {points[-1].value:.3f} for the last {span}"
    fix += " Runs do recover from this, so look at the samples before you stop one."
    yield Finding("discriminator-collapse", Severity.WARNING, message, evidence, fix)


def _stretch_near(points: list[Point], level: float, tolerance: float) -> list[Point]:
    return list(takewhile(lambda point: abs(point.value - level) <= tolerance, reversed(points)))[::-1]


def _persists(facts: TrainingFacts, stretch: list[Point], readings: int = LASTING_READINGS, steps: int = 0) -> bool:
    span = facts.steps_between(stretch[0], stretch[-1]) if stretch else 0
    return (len(stretch) >= readings and span >= max(steps, readings) - 1) or (len(stretch) >= 8 and span >= 300)


def _wins_in_excerpt(facts: TrainingFacts, name: str, *, has_trained: bool) -> bool:
    """A few readings show it if they are far apart, or if the generator's loss is saturated in each."""
    stretch = _stretch_near(facts.series[name].detailed, 0, WON)
    if not facts.fills_excerpt(facts.series[name], stretch, EXCERPT_READINGS):
        return False
    rivals = [each for each in facts.series if kind_of(each) is Kind.ADVERSARIAL_LOSS]
    if not any(kind_of(each) is Kind.LOSS and not is_generator_loss(each) for each in facts.series):
        rivals = rivals or [each for each in facts.series if is_generator_loss(each)][:1]
    latest = [point.value for each in rivals for point in list(facts.series[each].recent)[-len(stretch) :]]
    is_saturated = min(latest, default=0) >= SATURATED
    return is_saturated or (has_trained and facts.steps_between(stretch[0], stretch[-1]) >= EXCERPT_STEPS)


def _is_guessing(facts: TrainingFacts, losses: Series) -> bool:
    points = losses.detailed
    stretch = _guessing_stretch(facts, points)
    if not stretch:
        return False
    # Every discriminator begins by guessing, so one that was seen to begin and has yet to learn gets longer.
    run_start = min(series.points[0].step for series in facts.series.values() if series.count)
    seen_to_begin = points[0].step <= 1000 or points[0].step > run_start
    is_young = seen_to_begin and all(point.value > 0.8 * stretch[-1].value for point in points)
    is_exact = any(all(abs(point.value - level) < WON for point in stretch) for level in GUESSING)
    if is_exact and not is_young and facts.fills_excerpt(losses, stretch, EXCERPT_READINGS):
        return True
    # An output that ignores the image never does better than a coin toss, so this one is learning, if slowly.
    latest = statistics.fmean(point.value for point in stretch[len(stretch) // 2 :])
    if is_young and any(WON < level - latest < 0.01 * level and latest != round(level, 2) for level in GUESSING):
        return False
    return _persists(facts, stretch, PINNED_READINGS, 300 if is_young else 0)


def _guessing_stretch(facts: TrainingFacts, points: list[Point]) -> list[Point]:
    """A discriminator that is seen to be updated may be holding its own in a balanced game, unless it is exact."""
    return max(
        (_stretch_near(points, level, WON if facts.adversarial else 0.005 * level) for level in GUESSING), key=len
    )
