"""A value over the steps of a run, in bounded memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

MOST_POINTS = 512
RECENT_POINTS = 128


class Point(NamedTuple):
    step: int
    value: float


class Series:
    """Every n-th reading, with n doubled as the run grows, and the latest readings in full."""

    def __init__(self, points: Iterable[tuple[int, float]] = ()) -> None:
        self.count = 0
        self.recent: deque[Point] = deque(maxlen=RECENT_POINTS)
        self._kept: list[Point] = []
        self._every = 1
        for step, value in points:
            self.add(step, value)

    def add(self, step: int, value: float) -> None:
        point = Point(step, value)
        self.recent.append(point)
        if self.count % self._every == 0:
            self._kept.append(point)
            if len(self._kept) > MOST_POINTS:
                del self._kept[1::2]
                self._every *= 2
        self.count += 1

    @property
    def points(self) -> list[Point]:
        """Evenly thinned, from the first reading to the last. Values may be NaN or infinite."""
        return self._kept + ([self.recent[-1]] if self.count and self._kept[-1] is not self.recent[-1] else [])

    @property
    def detailed(self) -> list[Point]:
        """The thinned past, then every recent reading."""
        past = self.count - len(self.recent)
        return self._kept[: -(-past // self._every)] + list(self.recent)
