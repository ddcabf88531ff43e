"""Which printed lines to read, where a script prints at each of many steps a second. Reading one takes 50 µs."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

from tfcheck.logs.text import WITHOUT_DIGITS

Line = tuple[str, "int | None", int]  # with the phase and the step at which it was printed
ALL_READ = 1000  # of each phase's first lines
LAST_READ = 6  # in a row, of each kind that came together


class Thinning:
    def __init__(self) -> None:
        self._counts: collections.Counter[int | None] = collections.Counter()

    def kept(self, lines: Sequence[Line]) -> Iterator[tuple[Line, bool]]:
        """Each with whether lines were left out just before it. Only a line that differs in its digits alone is."""
        by_kind = collections.defaultdict(list)
        for index, (text, phase, _) in enumerate(lines):
            self._counts[phase] += 1
            if self._counts[phase] > ALL_READ:
                by_kind[text.translate(WITHOUT_DIGITS), phase].append(index)
        left_out: set[int] = set()
        for indexes in by_kind.values():
            # Lines of one step, such as those of a validation, are all read.
            if len({lines[index][2] for index in indexes}) == len(indexes):
                left_out.update(indexes[1:-LAST_READ])
        return ((line, index - 1 in left_out) for index, line in enumerate(lines) if index not in left_out)
