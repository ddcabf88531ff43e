"""Sampling the weights now and then: do they move, and are they finite? The device is never made to wait each step."""

from __future__ import annotations

import collections
import contextlib
import weakref
import zlib
from typing import Any

from tfcheck.agent.hooks import Emit
from tfcheck.agent.internals import byte_count, is_eager, local_variable, np, private, taping, tf, tracing
from tfcheck.agent.losses import Losses
from tfcheck.agent.pixels import Pixels
from tfcheck.agent.recovery.graphs import Traits
from tfcheck.agent.recovery.memory import usage
from tfcheck.agent.steps import Steps
from tfcheck.agent.trained import Group, Trained

PERIOD_STEPS = 40
SOON_STEPS = 6  # after the start, a save or a suspicion
# Updates that must change nothing before weights are called frozen. Loss scaling skips up to 24 while it settles.
STILL_UPDATES, STILL_UPDATES_WITH_LOSS_SCALING = 10, 40
LEAST_RATE = 1e-8  # a smaller update is lost in the rounding of a float32 weight
LEAST_CHANGE = 1e-7  # between two samples


class _Watch:
    """One small variable stands for its group. Only if it rests are all the others read."""

    def __init__(self, group: Group) -> None:
        variables = group.variables
        self.sentinel = min(range(len(variables)), key=lambda index: byte_count(variables[index]))
        self.last: bytes | None = None
        self.checksums: list[int] | None = None
        self.applied_then = self.updates_then = 0
        self.moved_at: int | None = None
        self.finite_at = 0
        self.frozen = False


class Health:
    def __init__(self, emit: Emit, steps: Steps, trained: Trained, pixels: Pixels) -> None:
        self._emit, self._steps, self._trained, self._pixels = emit, steps, trained, pixels
        self._watches: weakref.WeakKeyDictionary[Group, _Watch] = weakref.WeakKeyDictionary()
        self._losses = Losses(emit)
        self.due = 1  # the step of the next sample
        self._saves: collections.deque[tuple[int, str]] = collections.deque(maxlen=8)
        self._reported_non_finite = False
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
        self._tell_turns(groups, step)
        for group in groups:
            self._sample(group, step)
        if not self._reported_non_finite:
            self._losses.send(self._trained.held)
        self._pixels.send_psnr()
        if self._trained.held and self._tells_memory:
            memory = usage(None)
            self._tells_memory = bool(memory.peak)
            if memory.peak:
                self._emit("device-memory", step=step, in_use_bytes=memory.in_use, peak_bytes=memory.peak)

    def non_finite(self, among: set[int] | None = None, every_weight: bool = True) -> dict[str, Any] | None:
        """What is known of it, if a trained weight, of those `among` these, is a NaN or an infinity."""
        is_bad = any(_is_non_finite(group, among, every_weight) for group in self._readable())
        return self._describe_non_finite() if is_bad else None

    def _readable(self) -> list[Group]:
        return [] if self._trained.unreadable else list(self._trained.held)

    def _tell_turns(self, groups: list[Group], step: int) -> None:
        updated = set()
        for group in groups:
            watch = self._watches.get(group) or self._watches.setdefault(group, _Watch(group))
            if group.applied > watch.applied_then:
                updated.add(group.short_name or group.name)
            watch.applied_then = group.applied
        before, since = self._training
        if updated and sorted(updated) != before:
            self._emit("trains", networks=sorted(updated), since=since)
        self._training = (sorted(updated) or before, step)

    def _sample(self, group: Group, step: int) -> None:
        watch, variables = self._watches[group], group.variables
        value = read(variables[watch.sentinel])
        if not np.isfinite(value).all():
            if not self._reported_non_finite:
                self._reported_non_finite = True
                self._emit("non-finite", **self._describe_non_finite())
            return
        last, watch.last, watch.finite_at = watch.last, value.tobytes(), step
        if last is None:
            self.due = min(self.due, step + SOON_STEPS)
        elif last == watch.last:
            if not watch.frozen:
                self._look_closer(group, watch, step)
        elif watch.moved_at is not None or not _only_creeps(group, np.frombuffer(last, value.dtype), value):
            self._moved(group, watch, step)
        elif not watch.frozen and _updates(group) >= PERIOD_STEPS:
            self._froze(group, watch, f"A weight of it has moved by less than {LEAST_CHANGE:g} between any two checks")

    def _look_closer(self, group: Group, watch: _Watch, step: int) -> None:
        updates = _updates(group)
        enough = STILL_UPDATES_WITH_LOSS_SCALING if group.scales_loss else STILL_UPDATES
        if watch.checksums is not None and updates - watch.updates_then < enough:
            # A network that rests by turns is not being updated, and is no suspect.
            self.due = min(self.due, step + SOON_STEPS) if updates > watch.updates_then else self.due
            return
        before, watch.updates_then = watch.checksums, updates
        watch.checksums = [zlib.crc32(read(each).tobytes()) for each in group.variables]
        if before is None:
            self.due = min(self.due, step + enough)
            self._trained.usual.clear()  # so that the next update shows whether it has gradients
        elif before != watch.checksums:
            watch.sentinel = next(at for at, pair in enumerate(zip(before, watch.checksums)) if len(set(pair)) == 2)
            watch.last = read(group.variables[watch.sentinel]).tobytes()
            self._moved(group, watch, step)
        else:
            self._froze(group, watch, f"None of its {len(before)} weights changed in {enough} updates or more")

    def _froze(self, group: Group, watch: _Watch, evidence: str) -> None:
        watch.frozen = True
        rate = _rate(group.optimizer())
        saves = [path for at, path in self._saves if at == watch.moved_at]
        self._emit(
            "frozen",
            network=group.name,
            step=watch.moved_at,
            reason=_why_frozen(group, rate),
            just_before=f"the save to {saves[-1]}" if saves else None,
            evidence=f"{evidence}, up to step {self._steps.total}"
            + (f"; its learning rate is {rate:.3g}" if rate else ""),
        )

    def _moved(self, group: Group, watch: _Watch, step: int) -> None:
        if watch.frozen:
            self._emit("thawed", network=group.name)
        watch.moved_at, watch.checksums, watch.frozen = step, None, False

    def _describe_non_finite(self) -> dict[str, Any]:
        """One network soon spoils the other, so the losses tell which was first. Without them, all are named."""
        step, spoilt = self._steps.total, [group for group in self._readable() if _is_non_finite(group)]
        since = min((self._watches[group].finite_at if group in self._watches else 0 for group in spoilt), default=0)
        first, weights = self._losses.first_non_finite(after=since)
        names = dict.fromkeys(group.name for group in [each for each in spoilt if each.ids & weights] or spoilt)
        evidence = f"The weights were finite at step {since} and are not at step {step}" if since else None
        evidence = f"The loss of step {first} is the first that is not finite" if first else evidence
        is_exact = bool(first) or step - since == 1
        return {"network": " and ".join(names), "step": first or step, "evidence": evidence, "is_exact": is_exact}


def _is_non_finite(group: Group, among: set[int] | None = None, every_weight: bool = True) -> bool:
    variables = [each for each in group.variables if among is None or id(each) in among]
    variables = variables if every_weight else sorted(variables, key=byte_count)[:2]
    return not all(np.isfinite(read(each)).all() for each in variables)


def read(variable: Any) -> Any:
    with contextlib.ExitStack() as outside:
        if tracing() or taping():
            outside.enter_context(tf.init_scope())
            outside.enter_context(private.record.stop_recording())
        variable = local_variable(variable)
        return np.asarray(private.resource_ops.read_variable_op(variable.handle, variable.dtype).numpy())


def _updates(group: Group) -> int:
    """The optimizer's own count knows when a graph skips an update. It may be shared, so ours bounds it."""
    counter = getattr(group.optimizer(), "iterations", None)
    return (
        min(int(counter.numpy() if is_eager(counter) else read(counter)), group.applied)
        if counter is not None
        else group.applied
    )


def _only_creeps(group: Group, before: Any, now: Any) -> bool:
    """A bias that starts at 0 records updates that are lost on every other weight."""
    rate = _rate(group.optimizer()) if np.abs(now.ravel() - before).max() < LEAST_CHANGE else None
    return rate is not None and rate < LEAST_RATE


def _why_frozen(group: Group, rate: float | None) -> str | None:
    if not group.has_gradients:
        return "no-gradients"
    if rate is None or (group.scales_loss and rate >= LEAST_RATE):
        return None  # loss scaling may be skipping every update
    return "zero-rate" if rate < LEAST_RATE else "zero-gradients"


def _rate(optimizer: Any) -> float | None:
    rate = getattr(optimizer, "learning_rate", None)
    rate = rate(optimizer.iterations) if callable(rate) and hasattr(rate, "get_config") else rate
    return (
        float(np.asarray(rate.numpy() if hasattr(rate, "numpy") else rate))
        if rate is not None and not callable(rate)
        else None
    )
