"""What is remembered of a step between its runs, and when a run is worth a snapshot."""

from __future__ import annotations

from typing import Any

from tfcheck.agent.recovery.graphs import Traits
from tfcheck.agent.recovery.plan import Plan

# The second run still allocates anew, beside the first's slots and leftovers.
FIRST_RUNS = 3
MOST_ROUTINE_RUNS = 100  # then the step is timed again
SNAPSHOT_ALLOWANCE_SECONDS = 0.02
SNAPSHOT_SHARE, RECOVERED_SNAPSHOT_SHARE = 0.003, 0.05  # of a step's time


class Step:
    """A piece of the script that can be run again: statements around a tape, a tf.function, or a network's call."""

    def __init__(self, where: str | None = None, owner: object = None) -> None:
        self.where, self.owner = where, owner
        self.plan: Plan | None = None
        self.runs = self.snapshot_run = self.largest = 0
        self.snapshot_seconds = self.seconds = 0.0
        self.changes_before_update = False
        self.graph: Traits | None = None  # of the script's own latest graph
        # In this era and up to this run it may go the short way, with this concrete function and these input shapes.
        self.era: object = None
        self.routine_until = 0
        self.routine_function: Any = None
        self.routine_shapes: list[tuple[int, ...]] | None = None
        self.input_names: tuple[str, ...] = ()  # those that held an eager step's inputs

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, (self.where,)

    def settle(self, era: object, runs: int = MOST_ROUTINE_RUNS) -> None:
        """The run in hand needs no snapshot, so nor will the next `runs` that are like it."""
        self.era, self.routine_until = era, self.runs + 1 + runs

    def deserves_snapshot(self, size: int, begins_epoch: bool) -> bool:
        """Failures come on the first runs and on larger inputs. Elsewhere a snapshot is taken only if it is cheap."""
        if self.runs < FIRST_RUNS or size > self.largest:
            return True
        share = RECOVERED_SNAPSHOT_SHARE if self.plan else SNAPSHOT_SHARE
        if begins_epoch:  # samples, validation and saves have shifted the memory
            share *= self.runs - self.snapshot_run
        return self.snapshot_seconds <= max(share * self.seconds, SNAPSHOT_ALLOWANCE_SECONDS / self.runs)
