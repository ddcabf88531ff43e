"""Making every gradient tape hold few activations, and compute the rest again on the way back.

The script's code runs once, as it always does, so its random numbers, moving averages and added losses are its
own. Only what the tape is given changes: in place of an op's tensors, a way to get them back. That needs no
knowledge of layers, and works alike for eager code and inside a graph that is being traced.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any, Iterator, Sequence

from tfcheck.agent.hooks import Args, Hooks, Kwargs
from tfcheck.agent.internals import byte_count, is_eager, is_taped, is_tensor, private, tf, tracing, unwrapped
from tfcheck.agent.recovery.backward import holding_back
from tfcheck.agent.recovery.recording import SMALLEST_ACTIVATION_BYTES, Op, Recording
from tfcheck.agent.tap import Listener, works_for

EVERY_VARIABLE = -1  # as a set of bits


class LeanTapes(Listener):
    """Tapes refer to this from C, where no garbage is collected. So nothing here may lead back to a tape."""

    def __init__(self, thread: int) -> None:
        self._is_ours = functools.partial(works_for, thread)
        self._recordings: dict[Any, Recording] = {}
        self._in_backward: set[Recording] = set()
        # For each taped tensor, the variables that it depends on. Gradients that lead to none wanted are skipped.
        self._depends: dict[int, int] = {}
        self._bits = 0
        self._wanted = EVERY_VARIABLE
        self._read_from: dict[int, int] = {}
        self._chains: dict[int, Any] | None = None
        self._finished: list[Any] = []
        self._plain_record: Any = None
        self._plain_operation: Any = None

    def install(self, hooks: Hooks) -> None:
        self._plain_record, self._plain_operation = private.execute.record_gradient, private.record.record_operation
        hooks.replace(private.execute, "record_gradient", self._record)
        hooks.replace(private.record, "record_operation", self._record_operation)
        hooks.wrap(tf.GradientTape, "gradient", self._gradient)

    def wants_slow_path(self, op: str) -> bool:
        return private.record.could_possibly_record()  # the fast path tapes its ops in C

    def keep(self, tensors: Sequence[Any]) -> None:
        self._recording().keep(tensors)

    def in_turn(self, tensors: list[Any], previous: Sequence[Any] = ()) -> list[Any]:
        """Inputs for work that is not to overlap other work, forward or backward.

        A graph runs all that it can at once, so they wait for what was last given to `finished`. A tape goes back
        breadth first, so they are taped as if made from `previous`, whose backward pass then waits for theirs.
        """
        with self._after([]), private.record.stop_recording():
            # Grappler would hoist a plain Identity above the split, with what it waits for, and so make a cycle.
            copies = tf.raw_ops.IdentityN(input=tensors)
        for tensor, copy in zip(tensors, copies):
            self._inherit([tensor], [copy])
            self._plain_operation("InTurn", [copy], [tensor, *previous], functools.partial(_first_only, len(previous)))
        return copies

    def finished(self, tensors: list[Any]) -> None:
        if tracing():
            self._finished = tensors

    @contextlib.contextmanager
    def summing_weight_gradients(self) -> Iterator[None]:
        """A tape keeps each piece's weight gradients until the last is in. Chained reads add them as they come."""
        outer, self._chains = self._chains, {}
        try:
            yield
        finally:
            self._chains = outer

    def _recording(self) -> Recording:
        graph = tf.compat.v1.get_default_graph() if tracing() else None
        if graph not in self._recordings:
            self._recordings[graph] = Recording(graph, self._record_recomputed)
        return self._recordings[graph]

    def _record_recomputed(self, kind: str, inputs: Any, attributes: Any, outputs: Any) -> None:
        if is_taped(list(inputs)):
            self._record_lazily(kind, list(inputs), attributes, list(outputs))

    def _record(self, kind: str, inputs: Any, attributes: Any, outputs: Any, *name: Any) -> None:
        tensors = list(inputs)
        if self._is_ours() and outputs and all(map(is_tensor, tensors)) and is_taped(tensors):
            if _is_pure(kind) and any(byte_count(each) >= SMALLEST_ACTIVATION_BYTES for each in (*tensors, *outputs)):
                self._record_lazily(kind, tensors, attributes, list(outputs))
                return
            self._inherit(tensors, outputs)
            if kind == "ReadVariableOp":
                self._read_from[outputs[0]._id] = tensors[0]._id
        self._plain_record(kind, inputs, attributes, outputs, *name)

    def _record_operation(self, kind: str, outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> None:
        """Custom gradients and captured variables are taped this way. They keep what they need themselves."""
        if self._is_ours() and all(map(is_tensor, (*inputs, *outputs))):
            self._inherit(inputs, outputs)
        self._plain_operation(kind, outputs, inputs, *args, **kwargs)

    def _inherit(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[int]:
        each = [self._dependence(tensor) for tensor in inputs]
        together = functools.reduce(int.__or__, each, 0)
        for output in outputs:
            self._depends[output._id] = together
        return each

    def _dependence(self, tensor: Any) -> int:
        if tensor._id not in self._depends and tensor.dtype == tf.resource and is_eager(tensor):
            self._depends[tensor._id] = 1 << self._bits
            self._bits += 1
        known = self._depends.get(tensor._id)
        return known if known is not None else EVERY_VARIABLE if is_taped([tensor]) else 0

    def _record_lazily(self, kind: str, inputs: list[Any], attributes: Any, outputs: list[Any]) -> None:
        depends = self._inherit(inputs, outputs)
        passes_through = kind in ("Add", "AddV2") and _same_shape(*inputs)
        recording = self._recording()
        op = recording.add(kind, inputs, attributes, outputs, reads_inputs=not passes_through)

        def backward(*gradients: Any) -> list[Any]:
            return holding_back(self._backward, len(depends), recording, op, depends, passes_through, gradients)

        self._plain_operation(kind, outputs, [self._chained(tensor) for tensor in inputs], backward)

    def _chained(self, tensor: Any) -> Any:
        variable = self._read_from.get(tensor._id)
        if self._chains is None or variable is None:
            return tensor
        with private.record.stop_recording():
            link = tf.raw_ops.Identity(input=tensor)
        self._plain_operation(
            "Identity", [link], [self._chains.get(variable, tensor)], lambda each: self._passed_on([each])
        )
        self._chains[variable] = link
        return link

    def _backward(
        self, recording: Recording, op: Op, depends: list[int], passes_through: bool, gradients: Sequence[Any]
    ) -> list[Any]:
        wanted = [self._wanted == EVERY_VARIABLE or bool(each & self._wanted) for each in depends]
        function = private.ops._gradient_registry.lookup(op.type) if any(wanted) else None
        if function is None:
            recording.passed(op)
            return [None] * len(depends)
        recording.close()
        self._in_backward.add(recording)
        if passes_through:
            results = [gradients[0]] * 2
        elif op.type == "BiasAdd" and tracing() and gradients[0].shape.ndims == 4:
            results = [gradients[0], _bias_gradient(gradients[0], op.attributes)]
        else:
            gate = functools.partial(self._after, list(gradients))
            inputs, outputs = recording.lazily(op.inputs, gate), recording.lazily(op.outputs, gate)
            unwanted = tuple(index for index, is_wanted in enumerate(wanted) if not is_wanted)
            results = function(private.backprop._MockOp(op.attributes, inputs, outputs, op.type, unwanted), *gradients)
            results = results if isinstance(results, (list, tuple)) else [results]
        recording.passed(op)
        return self._passed_on([result if is_wanted else None for result, is_wanted in zip(results, wanted)])

    def _passed_on(self, gradients: list[Any]) -> list[Any]:
        """The next recomputation waits for these, unless some may be unused, which waiting would bring to life."""
        if self._wanted != EVERY_VARIABLE and tracing():
            self._finished = [*self._finished, *gradients]
        return gradients

    def _after(self, tensors: list[Any]) -> Any:
        if not tracing():
            return contextlib.nullcontext()
        graph = tf.compat.v1.get_default_graph()
        made = [each for each in (*self._finished, *tensors) if is_tensor(each) and not is_eager(each)]
        earlier = [each.op for each in made if each.graph is graph]
        if not earlier:
            return contextlib.nullcontext()
        with tf.control_dependencies(earlier):
            marker = tf.constant(0)
        self._finished = [marker]
        return tf.control_dependencies([marker])

    def _gradient(self, original: Any, args: Args, kwargs: Kwargs) -> Any:
        if not self._is_ours():
            return original(*args, **kwargs)
        sources = inspect.signature(original).bind(*args, **kwargs).arguments["sources"]
        bits = [self._depends.get(_handle_id(source), EVERY_VARIABLE) for source in tf.nest.flatten(sources)]
        outer = self._wanted, self._in_backward
        self._wanted, self._in_backward = functools.reduce(int.__or__, bits, 0), set()
        # What runs from here on is another pass, and must not keep this one's activations alive.
        self._recordings.clear()
        try:
            return original(*args, **kwargs)
        finally:
            for recording in self._in_backward:
                recording.drop_recomputed()
            self._wanted, self._in_backward = outer


def _bias_gradient(gradient: Any, attributes: Sequence[Any]) -> Any:
    """From a reshaped input. oneDNN would merge it with the filter's gradient, which waits for it, and make a cycle."""
    layout = tf.compat.as_str(attributes[attributes.index("data_format") + 1])
    return tf.raw_ops.BiasAddGrad(
        out_backprop=tf.expand_dims(gradient, -1 if layout == "NCHW" else 0), data_format=layout
    )


def _first_only(others: int, gradient: Any) -> list[Any]:
    return [gradient, *[None] * others]


def _handle_id(source: Any) -> int:
    """The id by which a plain variable is taped. Anything else gets one that no tensor has."""
    variable = unwrapped(source)
    return variable._handle._id if type(variable) is private.variables.ResourceVariable else -1


def _same_shape(first: Any, second: Any) -> bool:
    # An unknown side may turn out to be 1, and be broadcast.
    return first.shape.is_fully_defined() and second.shape.is_fully_defined() and first.shape == second.shape


@functools.lru_cache(maxsize=None)
def _is_pure(kind: str) -> bool:
    """Whether running the op again gives the same outputs, and has no other effect."""
    registry = private.op_registry
    definition = registry.get(kind) if hasattr(registry, "get") else registry.get_registered_ops().get(kind)
    if definition is None:
        return False  # the call of a function
    calls = any("func" in attribute.type for attribute in definition.attr)
    return not definition.is_stateful and not calls and "PyFunc" not in kind and kind != "IdentityN"
