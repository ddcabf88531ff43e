"""One call of a network, with the batch picked out of its arguments."""

from __future__ import annotations

import weakref
from typing import Any, Sequence

from tfcheck.agent.frames import name_in_script
from tfcheck.agent.hooks import Args, Kwargs
from tfcheck.agent.internals import is_array, is_tensor, tf
from tfcheck.agent.networks import Framework


class NetworkCall:
    def __init__(self, framework: Framework, original: Any, args: Args, kwargs: Kwargs) -> None:
        self.framework, self.network = framework, args[0]
        self._original, self._structure = original, (args[1:], kwargs)
        self.leaves = tf.nest.flatten(self._structure)
        shapes = {index: shape_of(leaf) for index, leaf in enumerate(self.leaves) if is_array(leaf)}
        shapes = {index: shape for index, shape in shapes.items() if shape}
        self.batch: int | None = next(iter(shapes.values()))[0] if shapes else None
        self._batched = [index for index, shape in shapes.items() if shape[0] == self.batch]
        self.shapes = [shapes[index] for index in self._batched]

    @property
    def inputs(self) -> list[Any]:
        """The arguments that have a row for each sample."""
        return [self.leaves[index] for index in self._batched]

    @property
    def name(self) -> str:
        return name_in_script(self.network) or getattr(self.network, "name", None) or type(self.network).__name__

    def mode(self) -> tuple[Any, Kwargs]:
        return self.framework.mode(self.network, self._structure[1])

    def key(self) -> Any:
        """Equal for calls that behave alike."""
        plain = [repr(leaf) for leaf in self.leaves if isinstance(leaf, (bool, str))]
        return weakref.ref(self.network), repr(self.mode()[0]), tuple(plain), tuple(map(len, self.shapes))

    def run(self, inputs: Sequence[Any], keywords: Kwargs | None = None) -> Any:
        leaves = list(self.leaves)
        for index, tensor in zip(self._batched, inputs):
            leaves[index] = tensor
        args, kwargs = tf.nest.pack_sequence_as(self._structure, leaves)
        return self._original(self.network, *args, **{**(keywords or {}), **kwargs})


def shape_of(array: Any) -> list[int | None]:
    """Empty for a scalar, and where not even the rank is known."""
    if not is_tensor(array):
        return list(array.shape)
    return [] if array.shape.ndims is None else array.shape.as_list()


def tensors_in(structure: Any) -> list[Any]:
    return [leaf for leaf in tf.nest.flatten(structure) if is_tensor(leaf)]


def image_axes(shape: Sequence[Any]) -> tuple[int, int] | None:
    """The axes of height and width. The channels are the shorter end."""
    if len(shape) != 4:
        return None
    return (2, 3) if shape[1] < shape[3] and shape[1] <= 4 else (1, 2)
