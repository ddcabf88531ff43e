"""Listing the folders under a root, through links, without reading any file."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

from tfcheck.data.names import ARCHIVE, format_by_name
from tfcheck.findings import CannotCheck

MAX_DEPTH = 6
MAX_FOLDERS = 5000
SKIPPED = {"__MACOSX", "__pycache__", "node_modules", "site-packages", "$RECYCLE.BIN", "@eaDir"}


@dataclass
class Listing:
    path: Path
    parts: tuple[str, ...]  # from the root
    images: list[str] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)  # not images, though a search for ".png" finds them
    archives: list[str] = field(default_factory=list)
    unopened: str | None = None  # why nothing is known of what it holds


def walk(root: Path, wanted: Callable[[str], bool] = lambda name: True) -> list[Listing]:
    """Every folder, parents first. `wanted` chooses among the root's own entries."""
    listings: list[Listing] = []

    def visit(listing: Listing, ancestors: tuple[str, ...]) -> None:
        listings.append(listing)
        if len(listings) > MAX_FOLDERS:
            raise CannotCheck(f"{root} holds over {MAX_FOLDERS:,} folders, the limit. Name the data set's own folder.")
        real = os.path.realpath(listing.path)
        if real in ancestors or any(Path(real) in Path(each).parents for each in ancestors[:1]):
            listing.unopened = "it is a link back to a folder that holds it"
        elif len(listing.parts) > MAX_DEPTH:
            listing.unopened = f"it lies more than {MAX_DEPTH} folders deep, the limit"
        elif listing.path.suffix == ".lmdb":
            listing.unopened = "LMDB databases are not read"
        else:
            for name in _list(listing, wanted if not listing.parts else lambda name: True):
                visit(Listing(listing.path / name, (*listing.parts, name)), (*ancestors, real))

    visit(Listing(root, ()), ())
    if listings[0].unopened:
        raise CannotCheck(f"{root} was not opened: {listings[0].unopened}.")
    return listings


def _list(listing: Listing, wanted: Callable[[str], bool]) -> list[str]:
    """Fill in the listing's files, and return the names of the folders in it."""
    try:
        with os.scandir(listing.path) as scan:
            entries = sorted((entry for entry in scan if wanted(entry.name)), key=lambda entry: entry.name)
    except OSError as error:
        broken = os.path.islink(listing.path) and not os.path.exists(listing.path)
        listing.unopened = "it is a broken link" if broken else f"it cannot be read ({error.strerror})"
        return []
    folders = []
    for entry in entries:
        name = entry.name
        hidden = name.startswith(".")
        is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
        if format_by_name(name) and not hidden and not is_folder:
            listing.images.append(name)
        elif ".png" in name.lower():
            listing.strays.append(name)
        elif is_folder or (entry.is_symlink() and not os.path.exists(entry)):
            if name not in SKIPPED and (not hidden or name == ".div2k"):  # where krasserm/super-resolution keeps it
                folders.append(name)
        elif ARCHIVE.search(name) and not hidden:
            listing.archives.append(name)
    return folders
