"""An axis of a plot: its range, its ticks, and where a value lies on it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

TICKS = 5
LOG_RATIO = 30  # past this, a falling loss is a wall and a floor on a linear axis
# Far outside float32, and far enough inside float64 that no span overflows.
SMALLEST, LARGEST = 1e-100, 1e100


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    is_log: bool = False

    def share(self, value: float) -> float:
        """From 0 at the low end to 1 at the high end."""
        value = min(max(value, self.low), self.high)
        if self.is_log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def step_axis(last: int) -> Axis:
    last = max(last, 1)
    gap = max(round(_round_gap(last)), 1)
    return Axis(0, last, tuple((step, f"{step:,}") for step in range(0, last + 1, gap)))


def value_axis(values: Sequence[float], *, from_zero: bool = False, may_be_log: bool = False) -> Axis:
    low, high = (min(max(each, -LARGEST), LARGEST) for each in (min(values), max(values)))
    if may_be_log and low > SMALLEST and high > LOG_RATIO * low:
        return _log_axis(low, high)
    if from_zero:
        low, high = 0, max(high, 0)
    if high - low <= max(1e-6 * abs(high), SMALLEST):
        margin = 0.1 * abs(high) if abs(high) > SMALLEST else 1
        low, high = low if from_zero else low - margin, high + margin
    gap = _round_gap(high - low)
    ticks = [index * gap for index in range(math.floor(low / gap), math.ceil(high / gap) + 1)]
    return Axis(ticks[0], ticks[-1], tuple((tick, _label(tick, gap, max(-ticks[0], ticks[-1]))) for tick in ticks))


def _log_axis(low: float, high: float) -> Axis:
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    powers = range(first, last + 1, math.ceil((last - first) / TICKS))
    return Axis(10.0**first, 10.0**last, tuple((10.0**power, f"{10.0**power:g}") for power in powers), is_log=True)


def _round_gap(span: float) -> float:
    power = 10.0 ** math.floor(math.log10(span / TICKS))
    return next((power * factor for factor in (1, 2, 5) if power * factor * TICKS >= span), power * 10)


def _label(tick: float, gap: float, largest: float) -> str:
    """With just the digits that tell it from its neighbours."""
    last_digit = math.floor(math.log10(gap) + 1e-9)
    if last_digit >= -5 and largest < 1e6:
        return f"{tick:,.{max(-last_digit, 0)}f}"
    return f"{tick:.{max(math.floor(math.log10(largest)) - last_digit, 0)}e}" if tick else "0"
