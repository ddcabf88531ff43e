"""The scalars that steps train on or return. They are kept unread, so that the device never waits for us."""

from __future__ import annotations

import collections
import math
import operator
from typing import Any, Iterable, Optional, Sequence, Tuple

from tfcheck.agent.hooks import Emit
from tfcheck.agent.internals import is_eager, is_tensor, np
from tfcheck.agent.trained import Group

MOST_KEPT, MOST_RETURNED = 400, 8
# Every fourth step's losses are sent, which shows within 100 steps that a discriminator has won.
STRIDE = 4
Weights = Tuple[Optional[int], ...]  # for each scalar, the id of a weight that it trains, if it is a loss


class Returned:
    """Where the scalars are among a graph's results. Its other results may be large, and are never kept."""

    def __init__(self, results: Any, targets: Sequence[tuple[Any, int]]) -> None:
        is_nested = isinstance(results, (dict, list, tuple))
        parts = results.items() if isinstance(results, dict) else enumerate(results if is_nested else [results])
        scalars = dict([(key, each) for key, each in parts if _is_scalar(each)][:MOST_RETURNED])
        weights = {id(target): weight for target, weight in targets}
        self.weights = tuple(weights.get(id(_behind_identities(each))) for each in scalars.values())
        self.pick = operator.itemgetter(*scalars) if scalars and is_nested else None


class Losses:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        # Each with its step's number. The last is one scalar or a tuple.
        self.kept: collections.deque[tuple[int, Weights, Any]] = collections.deque(maxlen=MOST_KEPT)
        self._last_sent: dict[Weights, int] = {}

    def first_non_finite(self, after: int) -> tuple[int | None, set[int | None]]:
        """That step, and a weight of each network whose loss was not finite in it."""
        bad = [
            (at, weight)
            for at, weights, scalars in self.kept
            for weight, value in zip(weights, _read(scalars))
            if at > after and not math.isfinite(value)
        ]
        return bad[0][0] if bad else None, {weight for at, weight in bad if at == bad[0][0]}

    def send(self, groups: Iterable[Group]) -> None:
        """Each network's loss, by step. Under loss scaling the tape sees another number than the script's loss."""
        names: dict[int | None, str | None] = {None: None}
        unscaled = [group for group in groups if not group.scales_loss]
        readings = []
        for at, weights, scalars in self.kept:
            if not 0 < at - self._last_sent.get(weights, at) < STRIDE and any(weights):
                self._last_sent[weights] = at
                for weight, value in zip(weights, _read(scalars)):
                    if weight not in names:
                        names[weight] = next((group.short_name for group in unscaled if weight in group.ids), None)
                    if names[weight] and math.isfinite(value):
                        readings.append((at, names[weight], value))
        self.kept.clear()
        if readings:
            self._emit("losses", readings=readings)


def _read(scalars: Any) -> list[float]:
    return [float(np.real(each._numpy())) for each in (scalars if isinstance(scalars, tuple) else (scalars,))]


def _is_scalar(value: Any) -> bool:
    return is_tensor(value) and not is_eager(value) and value.shape.ndims == 0 and value.dtype.is_floating


def _behind_identities(tensor: Any) -> Any:
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor
