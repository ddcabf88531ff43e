"""The images that a run validates on, so that bicubic resizing can be scored on the very same.

`tf.image.psnr` takes its two images in either order. The reference is the one that comes again at the next validation.
"""

from __future__ import annotations

import base64
import zlib
from typing import Any, Sequence

from tfcheck.agent.hooks import Emit
from tfcheck.agent.internals import np, value_count

# A larger validation is like the data set's own, or is as easy: patches score no lower on average than whole images.
MOST_IMAGES, MOST_VALUES = 128, 1 << 23


class _Site:
    """One line's calls, over its first two validations."""

    def __init__(self, step: int, earlier: set[int] | None = None) -> None:
        self.step, self.images, self.values = step, 0, 0
        self.checksums: set[int] = set()
        self.earlier = earlier  # the checksums of the first validation, during the second
        self.references: list[dict[str, Any]] = []


class References:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._sites: dict[str | None, _Site | None] = {}  # None once it is done with

    def saw(self, where: str | None, step: int, batches: Sequence[Any], max_val: Any) -> bool:
        """Whether more calls from `where` are wanted."""
        site = self._sites[where] if where in self._sites else self._sites.setdefault(where, _Site(step))
        if site is None:
            return False
        if step != site.step and site.earlier is not None:
            self.send(unfinished=step)
            return False
        if step != site.step:
            site = self._sites[where] = _Site(step, site.checksums)
        shape, *others = {tuple(np.shape(each)) for each in batches}
        site.images += value_count(shape[:-3])
        site.values += value_count(shape)
        if others or len(shape) < 3 or 0 in shape or site.images > MOST_IMAGES or site.values > MOST_VALUES:
            self._sites[where] = None
            return False
        for images in zip(*(np.asarray(each).reshape(-1, *shape[-3:]) for each in batches)):
            checksums = [zlib.crc32(image.tobytes()) for image in images]
            site.checksums.update(checksums)
            again = [image for image, checksum in zip(images, checksums) if checksum in (site.earlier or ())]
            if len(again) == 1:
                site.references.append(_packed(again[0], float(max_val)))
        return True

    def send(self, unfinished: int | None) -> None:
        for where, site in list(self._sites.items()):
            if site is not None and site.earlier is not None and site.step != unfinished:
                self._sites[where] = None
                if len(site.references) == site.images:
                    self._emit("references", images=site.references)


def _packed(image: Any, max_val: float) -> dict[str, Any]:
    """In 8 bits, with `max_val` in their units."""
    pixels = np.nan_to_num(image.astype("float32"))
    low = float(pixels.min())
    unit = (float(pixels.max()) - low) / 255 or 1
    packed = np.rint((pixels - low) / unit).astype("uint8").tobytes()
    return {"shape": image.shape, "pixels": base64.b64encode(packed).decode(), "max_val": max_val / unit}
