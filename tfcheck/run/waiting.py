"""Whether a phase waits for its batches. A cache fills and a machine gets busy, so its later half is what counts."""

from __future__ import annotations

from typing import Any, NamedTuple

from tfcheck.training.facts import InputWait

LEAST_STEPS = 10
CACHE_STEPS = 90  # that a pipeline with `cache()` is given to fill it
# Keras and eager slicing take up to about this long to hand over a batch that is ready, and a
# distributed iterator as long for each replica.
HANDOVER_SECONDS = 0.005
LEAST_WAIT_SECONDS = 0.15


class _Totals(NamedTuple):
    timed_steps: int = 0
    wait_seconds: float = 0.0
    compute_seconds: float = 0.0


class Waiting:
    def __init__(self) -> None:
        self._marks = [_Totals()]  # the totals at earlier moments, ever further apart

    def add(self, phase: dict[str, Any]) -> None:
        if phase["timed_steps"] > 1.2 * self._marks[-1].timed_steps:
            self._marks.append(_Totals(*(phase[name] for name in _Totals._fields)))

    def judge(self, phase: dict[str, Any], replicas: int, ended: bool) -> InputWait | None:
        timed = phase["timed_steps"]
        if timed < LEAST_STEPS / (1 + ended) or (phase["pipeline"].get("cached") and timed < CACHE_STEPS and not ended):
            return None
        # The longest wait is left out of this test: a busy machine can make any one long.
        usual, compute = phase["wait_seconds"] - phase["longest_wait_seconds"], phase["compute_seconds"]
        if usual < max(HANDOVER_SECONDS * replicas * timed, LEAST_WAIT_SECONDS, 0.15 * compute) or not compute:
            return None
        then = max(mark for mark in self._marks if mark.timed_steps <= max(min(timed / 2, timed - 2 * LEAST_STEPS), 0))
        steps, waited, compute = (phase[name] - before for name, before in zip(_Totals._fields, then))
        is_waiting = waited >= HANDOVER_SECONDS * replicas * steps
        return InputWait(waited, compute, steps, **phase["pipeline"]) if is_waiting else None
