"""The ops of one forward pass, from which any of its activations can be computed again."""

from __future__ import annotations

import collections
import collections.abc
import contextlib
from typing import Any, Callable, NamedTuple, Sequence

from tfcheck.agent.internals import byte_count, private, tf
from tfcheck.agent.recovery.segments import Activation, Segments

SMALLEST_ACTIVATION_BYTES = 1024
# Hints for what is worth keeping while a segment is recomputed. A gradient that reads more still gets it.
READS_OUTPUT = {"Relu", "Relu6", "Elu", "Selu", "Tanh", "Sigmoid", "Softmax", "Exp", "Sqrt", "Rsqrt", "MaxPool"}
READS_NO_INPUT = READS_OUTPUT - {"MaxPool"} | {"BiasAdd", "DepthToSpace", "SpaceToDepth", "Identity", "Neg", "SplitV"}


class Op(NamedTuple):
    type: str
    attributes: Any
    inputs: list[Any]  # activations, and tensors that are simply kept
    outputs: list[Any]
    origin: Any  # the graph's op, or the device of an eager one


class Recording:
    def __init__(self, graph: Any, record: Callable[..., None]) -> None:
        self.graph = graph  # None when eager
        self.ops: list[Op] = []
        self._record = record
        self._activations: dict[int, Activation] = {}
        self._segments = Segments()
        self._merged = False
        self._recomputed: list[Activation] = []

    def add(self, kind: str, inputs: Sequence[Any], attributes: Any, outputs: Sequence[Any], reads_inputs: bool) -> Op:
        position, segments = len(self.ops), self._segments
        segments.begin(position)
        sources = [self._activations.get(tensor._id, tensor) for tensor in inputs]
        for source, tensor in zip(sources, inputs):
            if source is not tensor:
                segments.hold(source, tensor, position)
                if reads_inputs and kind not in READS_NO_INPUT:
                    segments.need(source)
        results = list(outputs)
        for index, tensor in enumerate(outputs):
            size = byte_count(tensor)
            if size >= SMALLEST_ACTIVATION_BYTES:
                results[index] = self._activations[tensor._id] = Activation(position, size)
                if kind in READS_OUTPUT:
                    segments.need(results[index])
        origin = outputs[0].op if self.graph else private.context.context().device_name
        self.ops.append(Op(kind, attributes, sources, results, origin))
        # A graph's tensors cost nothing to hold, so there the choice waits until all is known.
        if self.graph is None and segments.is_heavy():
            segments.merge()
        return self.ops[-1]

    def keep(self, tensors: Sequence[Any]) -> None:
        """Never recompute these for later ops: the script holds them anyway."""
        for tensor in tensors:
            self._activations.pop(tensor._id, None)

    def close(self) -> None:
        if not self._merged:
            self._merged = True
            self._segments.merge()

    def lazily(self, sources: list[Any], gate: Callable[[], Any]) -> Sequence[Any]:
        """`sources` as tensors, recomputed on first use within the context that `gate` gives."""
        if not any(isinstance(source, Activation) for source in sources):
            return sources
        return _Lazy(sources, lambda source: self._tensor(source, gate))

    def passed(self, op: Op) -> None:
        """The backward pass is done with `op`, and so with everything that used its outputs."""
        for output in op.outputs:
            if isinstance(output, Activation):
                output.recomputed = None

    def drop_recomputed(self) -> None:
        for activation in self._recomputed:
            activation.recomputed = None
        self._recomputed.clear()

    def _tensor(self, source: Any, gate: Callable[[], Any]) -> Any:
        if _at_hand(source) is None:
            with gate():
                self._recompute(source)
        return _at_hand(source)

    def _recompute(self, wanted: Activation) -> None:
        uses: collections.Counter[Activation] = collections.Counter([wanted])
        positions, pending = {wanted.position}, [wanted.position]
        while pending:
            for source in self.ops[pending.pop()].inputs:
                if _at_hand(source) is None:
                    uses[source] += 1
                    if source.position not in positions:
                        positions.add(source.position)
                        pending.append(source.position)
        for position in sorted(positions):
            self._run(self.ops[position])
            for source in self.ops[position].inputs:
                if isinstance(source, Activation) and source in uses:
                    uses[source] -= 1
                    if not uses[source] and not source.needed:
                        source.recomputed = None

    def _run(self, op: Op) -> None:
        inputs = [_at_hand(source) for source in op.inputs]
        if self.graph is None:
            with tf.device(op.origin) if op.origin else contextlib.nullcontext():
                context = private.context.context()
                outputs = private.execute.execute(op.type.encode(), len(op.outputs), inputs, op.attributes, context)
        else:
            graph, types = tf.compat.v1.get_default_graph(), [output.dtype for output in op.origin.outputs]
            create = getattr(graph, "_create_op_internal", None) if graph.building_function else None
            with tf.device(op.origin.device or None):
                attributes = dict(op.origin.node_def.attr)
                outputs = (create or graph.create_op)(op.type, inputs, types, attrs=attributes).outputs
            for output, original in zip(outputs, op.origin.outputs):
                output.set_shape(original.shape)
        # A tape around this one, as a gradient penalty has, must see where these tensors came from.
        self._record(op.type, inputs, op.attributes, outputs)
        for result, tensor in zip(op.outputs, outputs):
            if isinstance(result, Activation):
                result.recomputed = tensor
                self._recomputed.append(result)


def _at_hand(source: Any) -> Any:
    if not isinstance(source, Activation):
        return source
    return source.tensor if source.tensor is not None else source.recomputed


class _Lazy(collections.abc.Sequence):  # type: ignore[type-arg]
    def __init__(self, sources: list[Any], fetch: Callable[[Any], Any]) -> None:
        self._sources, self._fetch = sources, fetch

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, index: Any) -> Any:
        found = self._sources[index]
        return [self._fetch(source) for source in found] if isinstance(index, slice) else self._fetch(found)
