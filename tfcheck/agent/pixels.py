"""The pixels that a run works on: LR against HR in a real batch, and what `tf.image.psnr` is told and returns."""

from __future__ import annotations

import collections
from typing import Any, Sequence

from tfcheck.agent.frames import caller
from tfcheck.agent.hooks import Emit
from tfcheck.agent.internals import has_values, is_eager, is_tensor, np, tf, value_count
from tfcheck.agent.pairs import compare, scale_between
from tfcheck.agent.recovery.graphs import traits_of
from tfcheck.agent.references import References
from tfcheck.agent.steps import Steps

KEEP_VALUES = ("Identity", "Cast", "Reshape", "Squeeze", "ExpandDims", "EnsureShape", "StopGradient")
MOST_WAITING = 1000
LARGEST_BATCH_VALUES = 1 << 26  # more is a whole data set, perhaps one mapped from the disk


class Pixels:
    def __init__(self, emit: Emit, steps: Steps) -> None:
        self._emit, self._steps = emit, steps
        self._results: list[tuple[int, Any]] = []
        self._sites: set[str | None] = set()
        self._references = References(emit)

    def first_batch(self, values: Sequence[Any]) -> None:
        images = [each for each in values if has_values(each) and len(each.shape) == 4]
        images.sort(key=lambda each: value_count(each.shape))
        if len(images) != 2 or value_count(images[1].shape) > LARGEST_BATCH_VALUES:
            return
        low, high = images
        if low.shape[0] == high.shape[0] and low.shape[2] < high.shape[2]:
            low, high = np.asarray(low), np.asarray(high)
            scale, lr, hr = scale_between(low.shape, high.shape), _range(low), _range(high)
            compared = compare(low, high, scale) if scale else {}
            self._emit("batch", lr=lr, hr=hr, scale=scale, **compared)

    def saw_psnr(self, result: Any, images: list[Any], max_val: Any) -> None:
        if not is_eager(result):
            self._traced_psnr(images, max_val)
            return
        if len(self._results) < MOST_WAITING:
            self._results.append((self._steps.total, result))
        where = caller()
        self._references.saw(where, self._steps.total, images, max_val)
        if where not in self._sites:
            self._sites.add(where)
            # Integer images are scaled by their type, whatever `max_val` says.
            pixels = [each for each in map(np.asarray, images) if each.dtype.kind == "f" and each.size]
            if len(pixels) == 2:
                # An untrained network's output can be anything, so the image with the wider range is the reference.
                reference = max(pixels, key=np.max) if max_val > 2 else min(pixels, key=np.max)
                self._psnr_call(reference, max_val, where)

    def graph_begins(self, graph: Any, inputs: list[Any], drawn: dict[int, Any]) -> None:
        """At a graph's first runs, read those of its inputs that go to `tf.image.psnr` unchanged."""
        traits, given = traits_of(graph), {id(slot): value for slot, value in zip(graph.inputs, inputs)}
        traits.validates = False
        for source, max_val, where in traits.psnr_references:
            if source.op.type == "IteratorGetNext":
                handle = given.get(id(source.op.inputs[0]))
                batch = None if handle is None else drawn.get(handle._id)
                reference = batch[source.value_index] if batch else None
            else:
                reference = given.get(id(source))
            if reference is not None and is_eager(reference) and value_count(reference.shape):
                if not traits.runs:
                    self._psnr_call(reference, max_val, where)
                if not traits.trains and self._references.saw(where, self._steps.total, [reference], max_val):
                    traits.validates = True

    def graph_nested(self, graph: Any, arguments: Sequence[Any]) -> None:
        """A graph is called in another that is being traced."""
        given = {id(slot): value for slot, value in zip(graph.inputs, arguments)}
        for source, max_val, where in traits_of(graph).psnr_references:
            argument = given.get(id(source))
            outer = _input_behind(argument) if is_tensor(argument) and not is_eager(argument) else None
            if outer is not None:
                traits_of(outer.graph).psnr_references.append((outer, max_val, where))

    def send_psnr(self) -> None:
        """The mean of what was computed after each step. Results are read only now, so that no device waits."""
        unfinished = self._steps.total if self._steps.in_step else None
        self._references.send(unfinished)
        by_step: dict[int, list[float]] = collections.defaultdict(list)
        for at, result in self._results:
            if at != unfinished:
                by_step[at] += [value for value in result.numpy().ravel().tolist() if np.isfinite(value)]
        self._results = [each for each in self._results if each[0] == unfinished]
        for at, values in by_step.items():
            if values:
                self._emit("values", step=at, values={"psnr": sum(values) / len(values)}, source="tf.image.psnr")

    def _traced_psnr(self, images: list[Any], max_val: Any) -> None:
        max_val = tf.get_static_value(max_val) if is_tensor(max_val) else max_val
        in_graph = [each for each in images if is_tensor(each) and not is_eager(each) and each.dtype.is_floating]
        inputs = [each for each in map(_input_behind, in_graph) if each is not None]
        # Of two inputs, either may be the network's output.
        if len(in_graph) == 2 and len(inputs) == 1 and max_val is not None:
            traits_of(inputs[0].graph).psnr_references.append((inputs[0], float(max_val), caller()))

    def _psnr_call(self, reference: Any, max_val: Any, where: str | None) -> None:
        low, peak = _range(reference)
        self._emit("psnr-call", max_val=float(max_val), peak=peak, low=low, where=where)


def _range(image: Any) -> list[float]:
    pixels = np.asarray(image)
    return [float(pixels.min()), float(pixels.max())]


def _input_behind(tensor: Any) -> Any:
    """The input of its graph that has this tensor's values, if one does."""
    while tensor.op.type in KEEP_VALUES:
        tensor = tensor.op.inputs[0]
    return tensor if tensor.op.type in ("Placeholder", "IteratorGetNext") else None
