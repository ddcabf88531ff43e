"""PSNR that is measured wrongly, or stays where no trained network should."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tfcheck.findings import Finding, Severity
from tfcheck.training.facts import EXCERPT_READINGS, EXCERPT_STEPS, Batch, PsnrCall, TrainingFacts
from tfcheck.training.names import Kind, is_validation, kind_of, shown
from tfcheck.training.series import Point

# Public reports of a broken run sit at 10-20 dB. Bicubic gives 22 dB or more on the usual sets at 4x.
LOW_DB = 21.0
# A GAN trades PSNR for texture, and may end a little under bicubic.
ADVERSARIAL_ALLOWANCE_DB = 3.0
FLAT_DB, FAR_DB = 0.3, 10
VALIDATIONS = 6
# PSNR printed for single batches says little until this many steps have passed.
BATCH_STEPS = 300
NEGATIVE_READINGS, NEGATIVE_DB = 4, -5
LONG_RUN_STEPS = 10_000
RANGES = "that LR, HR, the network's output and max_val use one pixel range (0-1, -1..1 or 0-255)"
PAIRS = "that each LR image is paired and cropped with its own HR image (`tfcheck data ROOT --deep`)"
CHANNELS = "that all images are read alike: OpenCV gives BGR, and Pillow and TensorFlow give RGB"
CROPS = "that LR and HR get the same shuffle, crop and flip: draw each once, and multiply LR's offset by the scale"


def psnr_max_val(facts: TrainingFacts) -> Iterator[Finding]:
    for call in facts.psnr_calls:
        span = _pixel_span(call)
        if span is None or call.max_val <= 0:
            continue
        error_db = 20 * math.log10(call.max_val / span)
        if abs(error_db) > 3:
            pixels = f"peak at {call.peak:.3g}" if call.low is None else f"span {call.low:.3g} to {call.peak:.3g}"
            yield Finding(
                "psnr-max-val",
                Severity.WARNING,
                f"PSNR reads about {abs(error_db):.0f} dB too {'high' if error_db > 0 else 'low'}",
                f"max_val is {call.max_val:g}, but the pixels {pixels}",
                f"Pass max_val={span:g}, then measure saved checkpoints again.",
                where=call.where,
            )
            return
    yield from _negative_psnr(facts)


def _negative_psnr(facts: TrainingFacts) -> Iterator[Finding]:
    """For the calls that could not be seen. One that is also flat is a plateau, whose advice covers this."""
    for name, series in facts.series.items():
        values = [point.value for point in series.points]
        is_negative = len(values) >= NEGATIVE_READINGS and all(value < NEGATIVE_DB for value in values)
        if kind_of(name) is Kind.PSNR and is_validation(name) and is_negative and not any(metric_plateau(facts)):
            yield Finding(
                "psnr-max-val",
                Severity.WARNING,
                "PSNR is negative, so the errors are larger than max_val",
                f"{shown(name)} has never reached {NEGATIVE_DB} dB in {series.count:,} readings",
                "Give max_val the range of the pixels: with 255 in place of 1, PSNR reads 48 dB higher.",
            )
            return


def _pixel_span(call: PsnrCall) -> float | None:
    """The range that the pixels are surely on. Bicubic resizing overshoots, so the bounds have slack."""
    if call.peak is None:
        return None
    if 16 < call.peak < 320 and call.max_val <= 2:
        return 255
    if call.low is not None and -1.3 < call.low < -0.5 and 0 < call.peak < 1.3:
        return 2
    # A black crop proves nothing, and a bright one on -1..1 looks like 0-1.
    if 0 < call.peak < 1.5 and call.max_val > 16:
        return 1
    return None


def metric_plateau(facts: TrainingFacts) -> Iterator[Finding]:
    names = [name for name in facts.series if kind_of(name) is Kind.PSNR]
    if not names:
        return
    name = max(names, key=is_validation)
    points = [point for point in facts.series[name].points if math.isfinite(point.value)]
    level = _flat_level(facts, points, per_batch=not is_validation(name))
    if level is None and facts.fills_excerpt(facts.series[name], points, EXCERPT_READINGS):
        level = _level_of_few(facts, points)
    clues = dict(_clues(facts.batch)) if facts.batch else {}
    if level is None and is_validation(name):
        level = _hopeless_level(facts, points, has_cause=not clues.keys().isdisjoint((CROPS, CHANNELS)))
    if level is None:
        return
    adversarial = facts.adversarial or any(kind_of(each) is Kind.DISCRIMINATOR_LOSS for each in facts.series)
    floor, allowance = LOW_DB, ADVERSARIAL_ALLOWANCE_DB if adversarial else FLAT_DB
    if facts.bicubic_psnr is not None:
        floor = facts.bicubic_psnr - allowance
    elif facts.bicubic_at_most is not None:
        floor = min(floor, facts.bicubic_at_most - allowance)
    # The fall of PSNR once a GAN phase begins is normal.
    if level >= floor or (adversarial and max(point.value for point in points) > max(floor, level + 1)):
        return
    beside = "far below what bicubic resizing usually gives"
    if facts.bicubic_psnr is not None:
        beside = f"below the {facts.bicubic_psnr:.1f} dB of bicubic resizing"
    evidence = f"{shown(name)} went from {points[0].value:.2f} to {points[-1].value:.2f}"
    causes = dict.fromkeys([*clues, RANGES, PAIRS, "the learning rate"])
    yield Finding(
        "metric-plateau",
        Severity.WARNING,
        f"PSNR is flat at {level:.1f} dB, {beside}",
        "\n".join([f"{evidence} over {facts.series[name].count:,} readings", *clues.values()]),
        "Training longer will not help. Check, in this order:\n"
        + ";\n".join(f"{number}. {cause}" for number, cause in enumerate(causes, 1))
        + ".",
    )


def _clues(batch: Batch) -> Iterator[tuple[str, str]]:
    """The causes that a real batch points to, each with what it showed."""
    if batch.unlike and 4 * batch.unlike >= batch.compared:
        yield (
            CROPS,
            f"In the first batch, LR and HR show different pictures in {batch.unlike} of {batch.compared} pairs",
        )
    if batch.is_swapped:
        yield CHANNELS, "In the first batch, red and blue are swapped between LR and HR"
    peaks = sorted((batch.lr[1], batch.hr[1]))
    if 0 < 20 * peaks[0] < peaks[1]:
        lr, hr = (f"{low:.3g} to {high:.3g}" for low, high in (batch.lr, batch.hr))
        yield RANGES, f"LR pixels span {lr}, and HR pixels {hr}"


def _hopeless_level(facts: TrainingFacts, points: list[Point], *, has_cause: bool) -> float | None:
    """Readings that wander or sink, but do not rise, are enough beside wrong pairs or far below a measured baseline."""
    third = len(points) // 3
    if third < (VALIDATIONS // 3 if has_cause else VALIDATIONS):
        return None
    _, earlier, later = _means_of_thirds(points)
    is_far = facts.bicubic_psnr is not None and later < facts.bicubic_psnr - FAR_DB and later > earlier - 1
    return later if later - earlier < FLAT_DB and (has_cause or is_far) else None


def _level_of_few(facts: TrainingFacts, points: list[Point]) -> float | None:
    """Too few readings for a trend must lie closer together, and not each be above the last."""
    values = [point.value for point in points]
    if len(points) >= VALIDATIONS or facts.steps_between(points[0], points[-1]) < EXCERPT_STEPS:
        return None
    return values[-1] if max(values) - min(values) < FLAT_DB / 2 and values != sorted(values) else None


def _flat_level(facts: TrainingFacts, points: list[Point], *, per_batch: bool) -> float | None:
    """The level of the last two thirds of the readings, if they surely neither rise nor fall."""
    if len(points) < VALIDATIONS:
        return None
    span = facts.steps_between(points[0], points[-1])
    if per_batch and span < min(BATCH_STEPS, 10 * (len(points) - 1)):
        return None
    third = len(points) // 3
    values = [point.value for point in points[-2 * third :]]
    first, earlier, later = _means_of_thirds(points)
    rises = [after - before for before, after in zip(values, values[1:])]
    error = sum(map(abs, rises)) / len(rises) / math.sqrt(third)
    # A young run that gains a little at every validation is slow, not stuck.
    if span < BATCH_STEPS and min(rises) > 0 and later - earlier > 0.02:
        return None
    if abs(later - earlier) < FLAT_DB and error < 2 * FLAT_DB:
        return later
    # Readings that jump about are flat too if, over a long run, they end no higher than they began.
    is_long = len(points) >= 2 * VALIDATIONS and span >= LONG_RUN_STEPS
    return later if is_long and -2 * error < later - first < FLAT_DB and later - earlier < error else None


def _means_of_thirds(points: list[Point]) -> list[float]:
    third = len(points) // 3
    parts = (points[:third], points[-2 * third : -third], points[-third:])
    return [sum(point.value for point in part) / third for part in parts]
