"""A miniature DIV2K, drawn from a seed. Sharp edges give a small network something that bicubic resizing loses."""

from __future__ import annotations

import random
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from tfcheck.data.resample import shrink

SCALE, SIDE, SHAPES = 4, 128, 24
SMOOTHING = 2  # shapes are drawn this many times larger, so that their edges have no stairs
IDS = {"train": range(1, 41), "valid": range(801, 805)}


def write_dataset(root: Path) -> None:
    for split, ids in IDS.items():
        hr_folder, lr_folder = root / f"DIV2K_{split}_HR", root / f"DIV2K_{split}_LR_bicubic" / f"X{SCALE}"
        hr_folder.mkdir(parents=True)
        lr_folder.mkdir(parents=True)
        for number in ids:
            hr = _picture(random.Random(number))
            hr.save(hr_folder / f"{number:04}.png")
            Image.fromarray(shrink(np.asarray(hr), SCALE)).save(lr_folder / f"{number:04}x{SCALE}.png")


def _picture(chance: random.Random) -> Image.Image:
    def colour() -> tuple[int, ...]:
        return tuple(chance.randrange(16, 240) for _ in "RGB")

    side = SIDE * SMOOTHING
    image = Image.new("RGB", (side, side), colour())
    draw = ImageDraw.Draw(image)
    for _ in range(SHAPES):
        circle = (chance.randrange(side), chance.randrange(side), chance.randrange(side // 16, side // 4))
        draw.regular_polygon(circle, chance.choice((3, 4, 6, 32)), chance.randrange(360), fill=colour())
    return image.reduce(SMOOTHING)
