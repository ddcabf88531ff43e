"""Quick answers about a data set, from names and sizes alone, for the other commands."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from tfcheck.data.folders import find_tree
from tfcheck.data.pairing import pair_folders
from tfcheck.findings import CannotCheck


def count_training_images(root: str | Path) -> int:
    """The HR images that an epoch goes through. A lone folder of images counts as the training set."""
    tree = find_tree(Path(root), hr_only=True)
    pair_folders(tree.folders)  # sets the strays aside
    count = sum(len(folder.images) for folder in tree.training_hr())
    if not count:
        raise CannotCheck(f"{root} holds no training HR images. `tfcheck data` on that folder says why.")
    return count


def images_of_size(root: str | Path, byte_count: int) -> list[Path]:
    """The files that TensorFlow's "Invalid PNG data, size N" may mean."""
    found = []
    for listing in find_tree(Path(root)).listings:
        for name in (*listing.images, *listing.strays):
            with contextlib.suppress(OSError):
                if os.path.getsize(listing.path / name) == byte_count:
                    found.append(listing.path / name)
    return found
