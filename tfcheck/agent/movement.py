"""Whether the weights of one network still move, and if not, why."""

from __future__ import annotations

import zlib
from typing import Any, Callable

from tfcheck.agent.hooks import Emit
from tfcheck.agent.internals import byte_count, np, read
from tfcheck.agent.optimizer_state import Coasting, learning_rate, skips_updates, update_count
from tfcheck.agent.steps import Steps
from tfcheck.agent.trained import Group

PERIOD_STEPS = 40
SOON_STEPS = 6  # after the start, a save or a suspicion
# Updates that must change nothing before weights are called frozen. Loss scaling skips up to 24 while it settles.
STILL_UPDATES, STILL_UPDATES_WITH_LOSS_SCALING = 10, 40
LEAST_RATE = 1e-8  # a smaller update is lost in the rounding of a float32 weight
LEAST_CHANGE = 1e-7  # between two samples
WARM_UP_STEPS = 80  # for which a first epoch may have a rate of 0


class Movement:
    """One small variable stands for its group. Only if it rests are all the others read."""

    def __init__(self, group: Group, emit: Emit, steps: Steps, just_before: Callable[[int, int], str | None]) -> None:
        self._emit, self._steps, self._just_before = emit, steps, just_before
        variables = group.variables
        self.sentinel = min(range(len(variables)), key=lambda index: byte_count(variables[index]))
        self._coasting = Coasting(self.sentinel)
        self._last: Any = None
        self._checksums: list[int] | None = None
        self._counts_then = (0, 0)  # the updates that had been made, and asked for, when those were taken
        self._sampled_at = 0
        self.moved: tuple[int, int] | None = None  # it last changed after the one step, and by the other
        self.taken_over: tuple[int, int] | None = None  # from another optimizer, between these steps
        self._frozen = False

    @property
    def is_suspect(self) -> bool:
        return self._checksums is not None and not self._frozen

    def sample(self, group: Group, value: Any) -> int:
        """Given the sentinel's value, returns the steps until the next sample."""
        last, self._last, earlier, self._sampled_at = self._last, value, self._sampled_at, self._steps.total
        coasting = self._coasting
        coasting.look(group, self._sampled_at)
        if last is None:
            return SOON_STEPS
        if last.tobytes() == value.tobytes():
            return PERIOD_STEPS if self._frozen else self._look_closer(group, earlier)
        if coasting.since is not None:
            if coasting.is_sure and not self._frozen:
                self.moved = (max(coasting.since - PERIOD_STEPS, 0), coasting.since)
                self._freeze(group, "Adam's averages of its gradients have not been added to", "coasting")
            return PERIOD_STEPS if coasting.is_sure else SOON_STEPS
        if self.moved or not _only_creeps(group, last, value):
            self._thaw(group, earlier)
        elif not self._frozen and update_count(group) >= PERIOD_STEPS:
            self._freeze(group, f"One of its weights has moved by less than {LEAST_CHANGE:g} between any two checks")
        return PERIOD_STEPS

    def _look_closer(self, group: Group, earlier: int) -> int:
        counts = (update_count(group), group.applied)
        updates, asked = (now - then for now, then in zip(counts, self._counts_then))
        enough = STILL_UPDATES_WITH_LOSS_SCALING if group.scales_loss else STILL_UPDATES
        if self._checksums is not None and (asked if skips_updates(group) else updates) < enough:
            # A network that rests by turns is not being updated, and is no suspect.
            return SOON_STEPS if updates else PERIOD_STEPS
        if self._checksums is not None and self._may_be_warming_up(group):
            return SOON_STEPS
        before, self._counts_then = self._checksums, counts
        self._checksums = [zlib.crc32(read(each).tobytes()) for each in group.variables]
        if before is None:
            return enough
        if before == self._checksums:
            self._freeze(group, f"None of its {len(before)} weights changed in {enough} updates or more")
        else:
            self.sentinel = next(at for at, pair in enumerate(zip(before, self._checksums)) if len(set(pair)) == 2)
            self._last = read(group.variables[self.sentinel])
            self._thaw(group, earlier)
        return PERIOD_STEPS

    def _may_be_warming_up(self, group: Group) -> bool:
        """A rate that is set for each epoch often begins at 0."""
        phase = self._steps.phase
        is_first = phase is not None and phase.epoch == 1 and bool(phase.epochs_left) and phase.steps < WARM_UP_STEPS
        return is_first and not self.moved and learning_rate(group) == 0

    def _freeze(self, group: Group, evidence: str, reason: str | None = None) -> None:
        self._frozen, rate = True, learning_rate(group)
        # The smallest weight may never move. The first will, if the network learns again.
        self.sentinel, self._last = 0, read(group.variables[0])
        evidence += f", up to step {self._steps.total}" + (f"; its learning rate is {rate:.3g}" if rate else "")
        after, by = self.moved or self.taken_over or (0, None)
        self._emit(
            "frozen",
            network=group.name,
            step=by,
            reason=reason or _why_frozen(group, rate, self._coasting.sees_gradients),
            just_before=by and self._just_before(after, by),
            evidence=evidence + (f"\nIt stopped between steps {after} and {by}" if by and by - after > 1 else ""),
        )

    def _thaw(self, group: Group, earlier: int) -> None:
        if self._frozen or not self.moved:  # it may have been reported before any optimizer had it
            self._emit("thawed", network=group.name)
        self.moved, self._checksums, self._frozen = (earlier, self._steps.total), None, False


def _only_creeps(group: Group, before: Any, now: Any) -> bool:
    """A bias that starts at 0 records updates that are lost on every other weight."""
    rate = learning_rate(group) if np.abs(now - before).max() < LEAST_CHANGE else None
    return rate is not None and rate < LEAST_RATE


def _why_frozen(group: Group, rate: float | None, sees_gradients: bool) -> str | None:
    if not group.has_gradients:
        return "no-gradients"
    if skips_updates(group):
        return "skipped"
    if rate is None or (group.scales_loss and rate >= LEAST_RATE):
        return None
    return "zero-rate" if rate < LEAST_RATE else "undone" if sees_gradients else "zero-gradients"
