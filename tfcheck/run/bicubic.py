"""The PSNR of bicubic resizing that a run must beat: at its own scale, and on its own images if they are known."""

from __future__ import annotations

import base64
import math
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfcheck.findings import NotChecked
from tfcheck.run.observed import Observed

if TYPE_CHECKING:
    from tfcheck.data.baseline import Baseline

MOST_PAIRS = 25
LONGEST_WAIT_SECONDS = 3
PENDING = "its measurement had not finished"


class Bicubic:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root
        # By scale, None being the data set's main one. A string says why there is no baseline.
        self._of_data: dict[int | None, Baseline | str] = {}
        self._of_references: dict[tuple[str, int], float | None] = {}  # by the first image, and the scale
        self._measuring: threading.Thread | None = None
        self._data_baseline(None)

    def to_beat(self, run: Observed) -> float | None:
        data = self._data_baseline(run.scale)
        if isinstance(data, str):
            return None
        own = self.at_most(run)
        # Scripts measure on RGB far more often than on Y, and it is the lower bar of the two.
        return data.psnr_rgb if own is None else own if data.is_bicubic else min(own, data.psnr_rgb)

    def at_most(self, run: Observed) -> float | None:
        """On the run's references, shrunk the usual way. Its own LR images may be blurred or noisy, and score less."""
        data = self._data_baseline(run.scale)
        scale = run.scale if isinstance(data, str) else data.scale
        if scale is None:
            return None
        return min(filter(None, (self._mean_score(images, scale) for images in run.references)), default=None)

    def finish(self, run: Observed) -> None:
        """A short run can end before its baseline is known."""
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while self.root and run.steps and self._data_baseline(run.scale) is PENDING and time.monotonic() < deadline:
            time.sleep(0.02)

    def not_checked(self, run: Observed) -> Iterator[NotChecked]:
        data = self._data_baseline(run.scale)
        if self.root and isinstance(data, str):
            yield NotChecked("bicubic baseline", data)

    def _mean_score(self, images: list[dict[str, Any]], scale: int) -> float | None:
        key = (images[0]["pixels"], scale)
        if key not in self._of_references:
            scores = [score for image in images if (score := _score(image, scale)) is not None]
            self._of_references[key] = round(statistics.fmean(scores), 4) if scores else None
        return self._of_references[key]

    def _data_baseline(self, scale: int | None) -> Baseline | str:
        main = self._of_data.get(None)
        if main is not None and not isinstance(main, str) and main.scale == scale:
            return main
        is_busy = self._measuring is not None and self._measuring.is_alive()
        if self.root and scale not in self._of_data and not is_busy:
            self._measuring = threading.Thread(target=self._measure, args=(self.root, scale), daemon=True)
            self._measuring.start()
        return self._of_data.get(scale, PENDING)

    def _measure(self, root: Path, scale: int | None) -> None:
        try:
            from tfcheck.data.baseline import bicubic_baseline

            baseline = bicubic_baseline(root, scale=scale, limit=MOST_PAIRS)
            self._of_data[scale] = baseline or f"{root} has no sound validation pair"
        except Exception as error:
            self._of_data[scale] = f"{type(error).__name__}: {error}"


def _score(image: dict[str, Any], scale: int) -> float | None:
    """None for an image that is too small to shrink, or so flat that it scores infinity."""
    import numpy as np
    from PIL import Image

    pixels = np.frombuffer(base64.b64decode(image["pixels"]), np.uint8).reshape(image["shape"])
    height, width = pixels.shape[0] // scale, pixels.shape[1] // scale
    if min(height, width) < 2 or image["max_val"] <= 0:
        return None
    errors = []
    for plane in np.moveaxis(pixels[: height * scale, : width * scale], -1, 0).astype(np.float32):
        small = Image.fromarray(plane).resize((width, height), Image.Resampling.BICUBIC)
        errors.append(np.square(plane - small.resize(plane.shape[::-1], Image.Resampling.BICUBIC)).mean())
    error = statistics.fmean(errors)
    return 10 * math.log10(image["max_val"] ** 2 / error) if error else None
