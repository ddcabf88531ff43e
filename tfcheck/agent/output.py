"""Seeing what the script prints, without standing between it and its terminal."""

from __future__ import annotations

import collections
from typing import Any

from tfcheck.agent.hooks import Hooks
from tfcheck.agent.steps import Phase, Steps

MOST_WAITING = 4000  # pieces of text; a script that prints faster than we send loses the oldest
LONGEST_PIECE = 2000


class Printed:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._pieces: collections.deque[tuple[str, str, Phase | None, int]] = collections.deque(maxlen=MOST_WAITING)
        self._unfinished: dict[str, str] = {}

    def follow(self, hooks: Hooks, name: str, stream: Any) -> None:
        """The stream stays the same object, so `isatty`, `buffer` and type checks answer as before."""
        write, keep, steps = stream.write, self._pieces.append, self._steps

        def passing_write(text: str) -> int:
            written = write(text)
            keep((name, text[-LONGEST_PIECE:], steps.phase, steps.total))
            return written

        hooks.replace(stream, "write", passing_write)

    def take(self) -> dict[str, Any]:
        """The lines finished since the last call, each with the phase and step at which it ended."""
        lines = []
        gap = len(self._pieces) == MOST_WAITING
        for _ in range(len(self._pieces)):
            name, text, phase, step = self._pieces.popleft()
            *finished, rest = (self._unfinished.get(name, "") + text).replace("\r", "\n").split("\n")
            self._unfinished[name] = rest[-LONGEST_PIECE:]
            lines += [(line, phase and phase.number, step) for line in finished if line]
        return {"lines": lines, "gap": gap}
