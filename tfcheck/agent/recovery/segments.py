"""Choosing which activations to hold, while the ops that make them are still running.

The ops of a forward pass are cut into segments. Only what crosses a cut is held, and a segment is computed again
when the backward pass reaches it. Memory is least when one segment weighs as much as all that is held, so the
limit on a segment grows until it does. No total is needed beforehand, and cuts settle where little crosses.
"""

from __future__ import annotations

import bisect
import itertools
from typing import Any

GROWTH = 1.2


class Activation:
    """A large output of the op at `position`."""

    __slots__ = ("byte_count", "last_use", "needed", "position", "recomputed", "tensor")

    def __init__(self, position: int, byte_count: int) -> None:
        self.position = self.last_use = position
        self.byte_count = byte_count
        self.needed = False  # some gradient function reads it
        self.tensor: Any = None  # while it is held
        self.recomputed: Any = None


class Segments:
    def __init__(self) -> None:
        self._starts: list[int] = []
        self._sizes: list[int] = []
        self._held: list[Activation] = []
        self._held_bytes = 0
        self._limit = 1.0

    def begin(self, position: int) -> None:
        """Each op starts as a segment of its own."""
        self._starts.append(position)
        self._sizes.append(0)

    def _index(self, position: int) -> int:
        return bisect.bisect_right(self._starts, position) - 1

    def need(self, activation: Activation) -> None:
        if not activation.needed:
            activation.needed = True
            self._sizes[self._index(activation.position)] += activation.byte_count

    def hold(self, activation: Activation, tensor: Any, position: int) -> None:
        activation.last_use = position
        if activation.tensor is None:
            activation.tensor = tensor
            self._held.append(activation)
            self._held_bytes += activation.byte_count

    def is_heavy(self) -> bool:
        return self._held_bytes > 1.5 * self._limit

    def merge(self) -> None:
        """Remove cuts, and let go of what no longer crosses one."""
        spans = [(self._index(each.position), self._index(each.last_use)) for each in self._held]
        change = [0] * (len(self._starts) + 1)
        for (first, last), each in zip(spans, self._held):
            change[first + 1] += each.byte_count
            change[last + 1] -= each.byte_count
        crossing = list(itertools.accumulate(change))
        self._limit = max(self._limit, min((each.byte_count for each in self._held), default=0))
        while True:
            cuts = self._cuts(crossing)
            crosses = [bisect.bisect_right(cuts, first) != bisect.bisect_right(cuts, last) for first, last in spans]
            self._held_bytes = sum(each.byte_count for each in itertools.compress(self._held, crosses))
            if self._held_bytes <= self._limit:
                break
            self._limit *= GROWTH
        for each, held in zip(self._held, crosses):
            if not held:
                each.tensor = None
        self._held = list(itertools.compress(self._held, crosses))
        self._sizes = [sum(self._sizes[start:end]) for start, end in zip(cuts, [*cuts[1:], len(self._sizes)])]
        self._starts = [self._starts[cut] for cut in cuts]

    def _cuts(self, crossing: list[int]) -> list[int]:
        """From each cut, the next is the one within the limit that holds least for the bytes that it spares."""
        cuts, start = [], 0
        while start < len(self._sizes):
            cuts.append(start)
            size, best, best_cost = 0, start + 1, float("inf")
            for end in range(start + 1, len(self._sizes) + 1):
                size += self._sizes[end - 1]
                if size > self._limit:
                    break
                cost = crossing[end] / (size + 1)
                if cost <= best_cost:
                    best, best_cost = end, cost
            start = best
        return cuts
