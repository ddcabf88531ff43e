"""What an optimizer's own variables tell of a network that seems not to learn."""

from __future__ import annotations

import contextlib
import math
from typing import Any

from tfcheck.agent.internals import is_eager, is_variable, np, read
from tfcheck.agent.trained import Group

SMALLEST_MOMENT = 1e-30  # float32 soon flushes less to zero
CLEAR_MOMENT = 1e-6  # well above Adam's epsilon


def update_count(group: Group) -> int:
    """The optimizer's own count knows when a graph skips an update. It may be shared, so ours bounds it."""
    counter = _number(getattr(group.optimizer(), "iterations", None))
    return group.applied if counter is None else min(int(counter), group.applied)


def learning_rate(group: Group) -> float | None:
    optimizer: Any = group.optimizer()
    rate = getattr(optimizer, "learning_rate", None)
    return _number(rate(optimizer.iterations) if callable(rate) and hasattr(rate, "get_config") else rate)


def skips_updates(group: Group) -> bool:
    """Loss scaling halves its scale at each gradient that is not finite, from 32768."""
    scales = (_number(getattr(group.optimizer(), name, None)) for name in ("dynamic_scale", "loss_scale"))
    return group.scales_loss and any(scale is not None and scale <= 1 for scale in scales)


class Coasting:
    """Adam moves weights for hundreds of steps after their gradients have become zero, and weight decay does for good.

    Its first moments then shrink by just beta_1 at each update. One is followed, and all if that one does.
    """

    def __init__(self, index: int) -> None:
        self.since: int | None = None  # the step from which the moments that were read have only shrunk
        self.is_sure = False
        self._index = index
        self._then: tuple[int, int, dict[int, float]] = (0, 0, {})  # a step, the updates so far, and the moments

    @property
    def sees_gradients(self) -> bool:
        return self.since is None and any(moment > CLEAR_MOMENT for moment in self._then[2].values())

    def look(self, group: Group, step: int) -> None:
        optimizer: Any = getattr(group.optimizer(), "inner_optimizer", group.optimizer())
        (step_then, applied, before), variables = self._then, group.variables
        if applied == group.applied or not hasattr(optimizer, "beta_1"):
            return
        now = {index: _first_moment(optimizer, variables[index]) for index in before}
        decay = (_number(optimizer.beta_1) or 0) ** (group.applied - applied)
        fed = [
            index
            for index, then in before.items()
            if not math.isclose(now[index], decay * then, rel_tol=0.001, abs_tol=SMALLEST_MOMENT)
        ]
        if fed:
            self.since, self.is_sure, self._index = None, False, fed[0]
        elif self.since is not None:
            self.is_sure = True
        elif before:
            self.since = step_then
        # The one may never have a gradient, as a critic's last bias has not. The first has one whenever any does.
        followed = [self._index] if self.since is None else [self._index, 0] if self.is_sure else range(len(variables))
        now = {index: now.get(index) or _first_moment(optimizer, variables[index]) for index in followed}
        self._then = (step, group.applied, now)


def _first_moment(optimizer: Any, variable: Any) -> float:
    """The sum of its sizes. NaN, which equals nothing, where it cannot be found."""
    with contextlib.suppress(AttributeError, LookupError):
        if hasattr(optimizer, "get_slot"):
            moment = optimizer.get_slot(variable, "m")
        elif hasattr(optimizer, "_index_dict"):
            moment = optimizer._momentums[optimizer._index_dict[optimizer._var_key(variable)]]
        else:
            moment = optimizer._momentums[optimizer._get_variable_index(variable)]
        return float(np.abs(read(moment)).sum(dtype="float64"))
    return math.nan


def _number(value: Any) -> float | None:
    if value is None or callable(value):
        return None
    return float(read(value) if is_variable(value) else value.numpy() if is_eager(value) else value)
