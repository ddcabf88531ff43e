"""What bicubic enlargement scores on the validation pairs: the figures that a model must beat."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from PIL import Image

from tfcheck.data import official
from tfcheck.data.folders import Folder
from tfcheck.data.images import read_image
from tfcheck.data.layout import Layout, find_layout
from tfcheck.data.names import BICUBIC, VALID, is_degraded
from tfcheck.data.pair import judge_pair
from tfcheck.data.pixels import Floats, Pixels
from tfcheck.data.resample import shrink
from tfcheck.data.workers import Progress, in_parallel, no_progress

LUMA = np.array([65.481, 128.553, 24.966], np.float32) / 255  # BT.601, as MATLAB's rgb2ycbcr
WINDOW = 11
GAUSSIAN = np.exp(-((np.arange(WINDOW, dtype=np.float32) - WINDOW // 2) ** 2) / (2 * 1.5**2))
GAUSSIAN /= GAUSSIAN.sum()
C1, C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
BAND = 64  # rows scored at a time, which keeps the work in the cache


class Baseline(NamedTuple):
    """Means over the images, with `scale` pixels shaved from each side. PSNR is in dB."""

    folder: str
    scale: int
    is_bicubic: bool  # the LR images are not blurred, noisy or the like
    images: int
    psnr_y: float
    psnr_rgb: float
    ssim_y: float | None


class Source(NamedTuple):
    folder: Folder
    scale: int
    pairs: Sequence[tuple[str, str | None]]  # HR and LR paths; with no LR file, one is made


def bicubic_baseline(root: str | Path, *, scale: int | None = None, limit: int | None = None) -> Baseline | None:
    """PSNR on the main validation set, or on `limit` pairs spread evenly over it. None if there is no sound pair."""
    for source in validation_sources(find_layout(Path(root), scale))[:1]:
        if scale and source.scale != scale:
            source = Source(source.folder, scale, [(hr, None) for hr, _ in source.pairs])
        step = max(1, len(source.pairs) / limit) if limit else 1
        sample = [source.pairs[int(index * step)] for index in range(round(len(source.pairs) / step))]
        return measure(source._replace(pairs=sample), no_progress, ssim=False)
    return None


def validation_sources(layout: Layout) -> list[Source]:
    """The main one comes first: the training scale, an official folder, and bicubic, as far as there is a choice."""
    main = layout.scale or official.DEFAULT_SCALE
    sources = []
    for hr in layout.folders:
        pairings = layout.pairings_of(hr) if hr.label.split == VALID else []
        for pairing in pairings:
            pairs = [(hr.file(name), path) for name in hr.images for path in pairing.lr_paths(name)]
            sources.append(Source(pairing.lr, pairing.lr.label.scale or main, pairs))
    if not sources:
        sources = [Source(hr, main, [(hr.file(name), None) for name in hr.images]) for hr in layout.tree.hr_of(VALID)]
    return sorted(
        sources, key=lambda each: (each.scale != main, not each.folder.label.family, each.folder.label.track != BICUBIC)
    )


def measure(source: Source, progress: Progress, *, ssim: bool = True) -> Baseline | None:
    results = in_parallel(lambda pair: _score(*pair, source, ssim), source.pairs, "Scoring bicubic", progress)
    scores = [score for score in results if score]
    if not scores:
        return None
    psnr_y, psnr_rgb, ssim_y = (round(fmean(column), 4) for column in zip(*scores))
    is_bicubic = source.pairs[0][1] is None or not is_degraded(source.folder.label.track)
    ssim_or_none = ssim_y if ssim else None
    return Baseline(source.folder.name, source.scale, is_bicubic, len(scores), psnr_y, psnr_rgb, ssim_or_none)


def _score(hr_path: str, lr_path: str | None, source: Source, ssim: bool) -> tuple[float, float, float] | None:
    """None for a pair that is unsound, or too small to score."""
    scale, hr = source.scale, read_image(hr_path)
    width, height = hr.facts.width // scale * scale, hr.facts.height // scale * scale
    if hr.picture is None or min(width, height) < 2 * scale + WINDOW:
        return None
    pixels = np.asarray(hr.picture.whole())
    if lr_path is None:
        small = Image.fromarray(shrink(pixels, scale))
    else:
        lr = read_image(lr_path)
        if lr.picture is None or judge_pair(hr, lr, scale, source.folder.label.track, deep=True).fault:
            return None
        small = lr.picture.whole()
    del hr
    shaved = np.s_[scale : height - scale, scale : width - scale]
    return _metrics(pixels[shaved], np.asarray(small.resize((width, height), Image.Resampling.BICUBIC))[shaved], ssim)


def _metrics(hr: Pixels, enlarged: Pixels, ssim: bool) -> tuple[float, float, float] | None:
    height, width = hr.shape[:2]
    y_error = rgb_error = similarity = 0.0
    for top in range(0, height, BAND):
        ours, theirs = (each[top : top + BAND + WINDOW - 1].astype(np.float32) for each in (hr, enlarged))
        y_ours, y_theirs = ours @ LUMA + 16, theirs @ LUMA + 16
        rgb_error += float(np.square(ours[:BAND] - theirs[:BAND]).sum())
        y_error += float(np.square(y_ours[:BAND] - y_theirs[:BAND]).sum())
        if ssim and len(ours) >= WINDOW:
            similarity += _ssim_sum(y_ours, y_theirs)
    if not y_error:  # a flat image scores infinity, which would swallow the mean
        return None
    peak = 255**2 * height * width
    windows = (height - WINDOW + 1) * (width - WINDOW + 1)
    return 10 * math.log10(peak / y_error), 10 * math.log10(3 * peak / rgb_error), similarity / windows


def _ssim_sum(first: Floats, second: Floats) -> float:
    """Wang et al. (2004). Centring the values keeps float32 accurate in the variances."""
    first, second = first - 128, second - 128
    mean_1, mean_2, squares, product = map(_blur, (first, second, first**2 + second**2, first * second))
    structure = (2 * (product - mean_1 * mean_2) + C2) / (squares - mean_1**2 - mean_2**2 + C2)
    mean_1, mean_2 = mean_1 + 128, mean_2 + 128
    return float((structure * (2 * mean_1 * mean_2 + C1) / (mean_1**2 + mean_2**2 + C1)).sum())


def _blur(plane: Floats) -> Floats:
    for _ in range(2):
        shape, strides = (len(plane) - WINDOW + 1, plane.shape[1], WINDOW), (*plane.strides, plane.strides[0])
        windows = np.lib.stride_tricks.as_strided(plane, shape, strides)
        plane = np.ascontiguousarray(np.einsum("ijk,k->ij", windows, GAUSSIAN).T)
    return plane
