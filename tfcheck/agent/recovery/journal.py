"""What an attempt changes in TensorFlow, kept so that it can be put back or not done twice.

Variables are copied as they are first written, whoever owns them: weights, slots, averages, metrics and seeds.
"""

from __future__ import annotations

import collections
import copy
import re
from time import perf_counter
from typing import Any, Iterable, Sequence

from tfcheck.agent.hooks import Guard
from tfcheck.agent.internals import byte_count, is_tensor, private, tf
from tfcheck.agent.tap import Listener, attribute

WRITES = re.compile(r"Assign\w*VariableOp|Resource(Apply|SparseApply|Scatter|StridedSliceAssign)|Rng|Stateful[NSTUR]")
# Their state lives in a cached kernel, out of our reach, so what they drew is handed out again.
KERNEL_RANDOM = re.compile(r"(Random(?!Dataset|.*Grad)\w+|(Parameterized)?TruncatedNormal|Multinomial)$")
SAID_ONCE = re.compile(r"Write\w*Summary|PrintV2")
# Anything larger is copied to the host, so that a snapshot never takes memory that the step needs.
LARGEST_HELD_BYTES = 1 << 14


class Journal(Listener):
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._variables: dict[int, tuple[Any, Any]] = {}
        self._attributes: dict[tuple[int, str], tuple[Any, Any, Any]] = {}
        self._seeds = getattr(private.context.context(), "_rng", None)
        self._seeds_state = self._seeds.getstate() if self._seeds else None
        self._done: list[tuple[Any, list[Any]]] = []
        self._to_repeat: collections.deque[tuple[Any, list[Any]]] = collections.deque()
        self._busy = False
        self.effects = 0
        self.seconds = 0.0
        self.diverged = False  # the replay did not draw what the failed attempt drew

    def wants_slow_path(self, op: str) -> bool:
        return bool(KERNEL_RANDOM.match(op) or SAID_ONCE.match(op))

    def before(self, op: str, inputs: Sequence[Any], attributes: Any) -> list[Any] | None:
        self.seconds += 2e-6  # what the tap adds to an op
        if self._busy:
            return None
        if WRITES.match(op):
            self._guard("undo", self.keep_variables, inputs)
        elif self._to_repeat and attributes is not None and _is_unrepeatable(op, attributes):
            if self._to_repeat[0][0] == _identity(op, inputs, attributes):
                return [tf.convert_to_tensor(output) for output in self._to_repeat.popleft()[1]]
            self.diverged = True
        return None

    def after(self, op: str, inputs: Sequence[Any], attributes: Any, outputs: Any) -> None:
        if attributes is not None and not self._busy and _is_unrepeatable(op, attributes):
            self.effects += 1
            self._guard("undo", self._keep_outputs, _identity(op, inputs, attributes), outputs or [])

    def keep_variables(self, operands: Iterable[Any], hold: bool = False) -> None:
        """A failed XLA step frees the buffers of its variables unless they are held."""
        began, self._busy = perf_counter(), True
        try:
            for operand in operands:
                self.effects += 1
                handle = operand.handle if isinstance(operand, tf.Variable) else operand
                if is_tensor(handle) and handle.dtype == tf.resource and handle._id not in self._variables:
                    self._keep(handle, hold)
        finally:
            self._busy = False
            self.seconds += perf_counter() - began

    def keep_attributes(self, pairs: Iterable[tuple[Any, str]]) -> None:
        for owner, name in pairs:
            value = vars(owner).get(name)
            contents = copy.copy(value) if type(value) in (list, dict, set) else None
            self._attributes.setdefault((id(owner), name), (owner, value, contents))

    def restore_attributes(self) -> None:
        for (_, name), (owner, value, contents) in self._attributes.items():
            vars(owner)[name] = value
            if contents is not None:
                value.clear()
                (getattr(value, "extend", None) or value.update)(contents)
        if self._seeds:
            self._seeds.setstate(self._seeds_state)

    def restore(self) -> None:
        self.restore_attributes()
        for handle, value in self._variables.values():
            with tf.device(handle.device):
                private.resource_ops.assign_variable_op(handle, tf.convert_to_tensor(value))
        self._to_repeat, self.diverged = collections.deque(self._done), False

    def repeated_everything(self) -> bool:
        return not self.diverged and not self._to_repeat

    def _keep(self, handle: Any, hold: bool) -> None:
        contents = getattr(getattr(handle, "_handle_data", None), "shape_and_type", None)
        if not contents or not tf.as_dtype(contents[0].dtype).is_numpy_compatible:
            return  # an iterator, a table or a summary writer
        with private.record.stop_recording():
            try:
                value = private.resource_ops.read_variable_op(handle, tf.as_dtype(contents[0].dtype))
            except (tf.errors.FailedPreconditionError, tf.errors.NotFoundError):
                return  # this write gives it its first value
        if not value._num_elements():
            return  # the same, in releases where a new variable reads as empty
        held = hold or byte_count(value) <= LARGEST_HELD_BYTES
        self._variables[handle._id] = (handle, value if held else value.numpy())

    def _keep_outputs(self, identity: Any, outputs: Sequence[Any]) -> None:
        began = perf_counter()
        self._done.append((identity, [output.numpy() for output in outputs]))
        self.seconds += perf_counter() - began


def _is_unrepeatable(op: str, attributes: Any) -> bool:
    if KERNEL_RANDOM.match(op):
        # Without a seed, one draw is as good as another.
        return bool(attribute(attributes, "seed") or attribute(attributes, "seed2"))
    return bool(SAID_ONCE.match(op))


def _identity(op: str, inputs: Sequence[Any], attributes: Any) -> Any:
    shape = inputs[0].numpy().tolist() if KERNEL_RANDOM.match(op) and inputs[0].dtype.is_integer else None
    return op, shape, attribute(attributes, "seed"), attribute(attributes, "seed2")
