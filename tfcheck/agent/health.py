"""Sampling the weights now and then: do they move, and are they finite? The device is never made to wait each step."""

from __future__ import annotations

import collections
import weakref
from typing import Any

from tfcheck.agent.hooks import Emit
from tfcheck.agent.internals import np, private, read
from tfcheck.agent.losses import Losses
from tfcheck.agent.movement import PERIOD_STEPS, SOON_STEPS, Movement
from tfcheck.agent.non_finite import describe, is_finite, is_spoilt
from tfcheck.agent.pixels import Pixels
from tfcheck.agent.recovery.graphs import Traits
from tfcheck.agent.recovery.memory import usage
from tfcheck.agent.roles import is_discriminator, is_generator
from tfcheck.agent.steps import Steps
from tfcheck.agent.trained import Group, Trained

DOUBLED_SAMPLES = 3


class _Watch:
    applied_then = finite_at = 0

    def __init__(self, movement: Movement) -> None:
        self.movement = movement


class Health:
    def __init__(self, emit: Emit, steps: Steps, trained: Trained, pixels: Pixels) -> None:
        self._emit, self._steps, self._trained, self._pixels = emit, steps, trained, pixels
        self._watches: weakref.WeakKeyDictionary[Group, _Watch] = weakref.WeakKeyDictionary()
        self._losses = Losses(emit)
        self.due = 1  # the step of the next sample
        self._saves: collections.deque[tuple[int, str]] = collections.deque(maxlen=8)
        self._reported_non_finite = False
        self._doubled_samples = 0  # in a row, in which one network trained alone, with two optimizers
        self._training: tuple[list[str], int] = ([], 0)  # the networks that had updates up to this step
        self._tells_memory = True  # not every allocator does

    def saw_loss(self, loss: Any, weight: Any) -> None:
        if type(loss) is private.ops.EagerTensor and not loss._shape_tuple():
            self._losses.kept.append((self._steps.number, (id(weight),), loss))

    def graph_trained(self, traits: Traits, outputs: Any) -> None:
        for group in traits.updates:
            group.applied += 1
            if group not in self._trained.held:
                self._trained.hold(group)
        returned = traits.returned
        if returned is not None and returned.weights:
            scalars = outputs if returned.pick is None else returned.pick(outputs)
            self._losses.kept.append((self._steps.number, returned.weights, scalars))

    def saved(self, path: str) -> None:
        self._saves.append((self._steps.total, path))
        self.sample()
        self.due = self._steps.total + SOON_STEPS

    def sample(self) -> None:
        step = self._steps.total
        self.due = step + PERIOD_STEPS
        groups = [group for group in self._readable() if group.applied and group.variables]
        for group in groups:
            if group not in self._watches:
                self._watch(group, step)
            self._sample(group, step)
        self._tell_turns(groups, step)
        if not self._reported_non_finite:
            self._losses.send(self._trained.held)
        self._pixels.send_psnr()
        if self._trained.held and self._tells_memory:
            memory = usage(None)
            self._tells_memory = bool(memory.peak)
            if memory.peak:
                self._emit("device-memory", step=step, in_use_bytes=memory.in_use, peak_bytes=memory.peak)

    def non_finite(self, every_weight: bool = True) -> dict[str, Any] | None:
        """What is known of it, if a trained weight is a NaN or an infinity."""
        is_bad = any(is_spoilt(group, every_weight) for group in self._readable())
        return self._describe_non_finite() if is_bad else None

    def _readable(self) -> list[Group]:
        return [] if self._trained.unreadable else list(self._trained.held)

    def _watch(self, group: Group, step: int) -> None:
        movement, phase = Movement(group, self._emit, self._steps, self._just_before), self._steps.phase
        if phase and any(other.ids == group.ids and watch.movement.moved for other, watch in self._watches.items()):
            movement.taken_over = (phase.first_step, step)
        self._watches[group] = _Watch(movement)

    def _tell_turns(self, groups: list[Group], step: int) -> None:
        updated = [group for group in groups if group.applied > self._watches[group].applied_then]
        for group in updated:
            self._watches[group].applied_then = group.applied
        names, (before, since) = sorted({group.short_name or group.name for group in updated}), self._training
        if names and names != before:
            self._emit("trains", networks=names, since=since)
        self._training = (names or before, step)
        # In one sample alone, an optimizer may have handed over to another.
        self._doubled_samples = self._doubled_samples + 1 if len(updated) > len(names) == 1 else 0
        if self._doubled_samples == DOUBLED_SAMPLES:
            self._tell_left_out(updated[0], updated[1])

    def _tell_left_out(self, first: Group, second: Group) -> None:
        """Two optimizers on one network, and none on its rival, come of a line that was copied."""
        is_rival = is_generator if is_discriminator(first.name) else is_discriminator
        if first.ids == second.ids and not any(is_rival(group.name) for group in self._trained.held):
            both = " and ".join(group.optimizer_name or "an optimizer" for group in (first, second))
            for name in filter(is_rival, first.untrained or second.untrained):
                self._emit("frozen", network=name, reason="left-out", evidence=f"{both} both update {first.name}")

    def _sample(self, group: Group, step: int) -> None:
        watch = self._watches[group]
        value = read(group.variables[watch.movement.sentinel])
        # A NaN in any layer reaches the last one.
        if np.isfinite(value).all() and all(map(is_finite, group.statistics[-1:])):
            watch.finite_at = step
            self.due = min(self.due, step + watch.movement.sample(group, value))
            if watch.movement.is_suspect:
                self._trained.usual.clear()  # so that the next update shows whether it has gradients
        elif not self._reported_non_finite:
            self._reported_non_finite = True
            self._emit("non-finite", **self._describe_non_finite())

    def _just_before(self, after: int, by: int) -> str | None:
        for at, path in reversed(self._saves):
            if at == by:
                return f"the save to {path}"
        for phase in reversed(self._steps.phases):
            if phase.where and phase.first_step and after <= phase.first_step <= by:
                return f"the loop at {phase.where} began"
        return None

    def _describe_non_finite(self) -> dict[str, Any]:
        watches = self._watches
        finite_at = {group: watches[group].finite_at if group in watches else 0 for group in self._readable()}
        return describe(finite_at, self._losses, self._steps.total)
