"""Running a network on a large image in overlapping tiles, once that is shown to give the same output."""

from __future__ import annotations

import itertools
from typing import Any, Callable, NamedTuple

from tfcheck.agent.internals import np, tf
from tfcheck.agent.recovery.calls import image_axes

# Tiles keep their offset and size modulo this, so that up to three strides of 2 see the same grid and padding.
ALIGNMENT = 8
OVERLAPS = (8, 16, 24, 32, 48, 64, 96, 128, 192)
TOLERANCE = 1e-5  # of the output's range: float32 rounding
Network = Callable[[Any], Any]


class Tiling(NamedTuple):
    overlap: int
    scale: int


def find_tiling(network: Network, image: Any, largest_side: int) -> Tiling | None:
    """The least overlap at which tiled equals untiled on a crop. None if the network looks at the whole image."""
    axes = image_axes(image.shape) or ()
    sides = [image.shape[axis] for axis in axes]
    fitting = [side if side <= largest_side else _aligned(largest_side) + side % ALIGNMENT for side in sides]
    crop = image[_window(axes, [(side - kept) // 2 for side, kept in zip(sides, fitting)], fitting)]
    whole = network(crop)
    if not isinstance(whole, tf.Tensor) or whole.shape.ndims != 4:
        return None
    scale = whole.shape[min(axes)] // fitting[0]
    if [whole.shape[axis] for axis in axes] != [side * scale for side in fitting]:
        return None
    expected = whole.numpy().astype(np.float64)
    tolerance = (TOLERANCE if whole.dtype.size >= 4 else 2e-3) * np.abs(expected).max()
    half = _aligned(max(fitting) // 2 + ALIGNMENT - 1)
    # The tiles of the trial must leave out a part of the crop, or they would prove nothing.
    for overlap in (each for each in OVERLAPS if each + ALIGNMENT <= max(fitting) - half):
        tiling = Tiling(overlap, scale)
        if np.abs(_stitched(network, crop, tiling, half) - expected).max() <= tolerance:
            return tiling
    return None


def in_tiles(network: Network, images: Any, tiling: Tiling, largest_side: int) -> Any:
    core = max(_aligned(largest_side - 2 * tiling.overlap), ALIGNMENT)
    rows = [_stitched(network, images[index : index + 1], tiling, core) for index in range(images.shape[0])]
    return tf.convert_to_tensor(np.concatenate(rows))


def _stitched(network: Network, image: Any, tiling: Tiling, core: int) -> Any:
    """Joined on the host, so that the device never holds the output twice."""
    axes = image_axes(image.shape) or ()
    sides, (overlap, scale) = [image.shape[axis] for axis in axes], tiling
    result = None
    for corner in itertools.product(*(range(0, side, core) for side in sides)):
        starts = [max(at - overlap, 0) for at in corner]
        ends = [min(at + core + overlap + side % ALIGNMENT, side) for at, side in zip(corner, sides)]
        tile = network(image[_window(axes, starts, [end - start for start, end in zip(starts, ends)])]).numpy()
        if result is None:
            shape = [image.shape[axis] * scale if axis in axes else side for axis, side in enumerate(tile.shape)]
            result = np.empty(shape, tile.dtype)
        lengths = [min(core, side - at) * scale for at, side in zip(corner, sides)]
        within = _window(axes, [(at - start) * scale for at, start in zip(corner, starts)], lengths)
        result[_window(axes, [at * scale for at in corner], lengths)] = tile[within]
    return result


def _window(axes: Any, starts: list[int], lengths: list[int]) -> tuple[slice, ...]:
    spans = {axis: slice(start, start + length) for axis, start, length in zip(axes, starts, lengths)}
    return tuple(spans.get(axis, slice(None)) for axis in range(4))


def _aligned(length: int) -> int:
    return length - length % ALIGNMENT
