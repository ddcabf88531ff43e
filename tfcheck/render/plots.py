"""The geometry of a plot over a run's steps. templates/plots.html turns it into SVG."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Optional

from tfcheck.render.axes import Axis

Reading = tuple[int, Optional[float]]  # None where the value was NaN or infinite

WIDTH, HEIGHT = 520, 232
LEFT, RIGHT, TOP, BOTTOM = 60, 500, 32, 208
LETTER_WIDTH = 6.2  # generous for the 11-pixel labels
DOTTED_UP_TO = 30  # readings; with so few, a bare line would suggest more than was measured


@dataclass(frozen=True)
class Curve:
    name: str
    style: str  # a class of report.css
    stretches: Sequence[Sequence[Reading]]  # no line joins one to the next
    filled: bool = False

    @property
    def values(self) -> list[float]:
        return [value for stretch in self.stretches for _, value in stretch if value is not None]


@dataclass(frozen=True)
class Mark:
    """Something that happened at a step."""

    step: int
    label: str
    detail: str


@dataclass(frozen=True)
class PlacedMark:
    x: float
    label: str  # empty where it would run into the one before
    label_x: float
    detail: str


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    curves: Sequence[Curve]
    steps: Axis
    values: Axis

    def x(self, step: float) -> float:
        return round(LEFT + self.steps.share(step) * (RIGHT - LEFT), 1)

    def y(self, value: float) -> float:
        return round(BOTTOM - self.values.share(value) * (BOTTOM - TOP), 1)

    def path(self, curve: Curve) -> str:
        parts = []
        for points in self._unbroken(curve):
            line = "L".join(f"{x:g} {y:g}" for x, y in points)
            parts.append(f"M{points[0][0]:g} {BOTTOM}L{line}V{BOTTOM}Z" if curve.filled else f"M{line}")
        return "".join(parts)

    def dots(self, curve: Curve) -> list[tuple[float, float]]:
        sparse = not curve.filled and len(curve.values) <= DOTTED_UP_TO and curve.style != "baseline"
        return [point for points in self._unbroken(curve) if sparse or len(points) == 1 for point in points]

    @property
    def not_finite(self) -> list[float]:
        """Where along the plot a reading was NaN or infinite."""
        readings = (reading for curve in self.curves for stretch in curve.stretches for reading in stretch)
        return sorted({self.x(step) for step, value in readings if value is None})

    def place(self, marks: Sequence[Mark]) -> Iterator[PlacedMark]:
        """In one row, whose labels do not overlap."""
        free_from = 0.0
        for mark in sorted(marks, key=lambda mark: mark.step):
            x, width = self.x(mark.step), LETTER_WIDTH * len(mark.label)
            label_x = round(x + 6 if x + 6 + width <= WIDTH else x - 6 - width, 1)
            fits = label_x >= free_from
            free_from = label_x + width + 4 if fits else free_from
            yield PlacedMark(x, mark.label if fits else "", label_x, mark.detail)

    def _unbroken(self, curve: Curve) -> Iterator[list[tuple[float, float]]]:
        for stretch in curve.stretches:
            for _, readings in itertools.groupby(stretch, key=lambda reading: reading[1] is None):
                if points := [(self.x(step), self.y(value)) for step, value in readings if value is not None]:
                    yield points
