"""The files that a run has written. HDF5 and TensorFlow write from native code, so the folders are searched."""

from __future__ import annotations

import collections
import os
from typing import Iterable, Iterator

SKIPPED_FOLDERS = {".git", ".tfcheck", "__pycache__", "site-packages", "node_modules"}
# The kernel stamps files by a coarser clock than the one that we read.
CLOCK_SLACK_SECONDS = 0.02
NOT_WEIGHTS = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".svg", ".pdf", ".log", ".txt", ".csv", ".out", ".err", ".html",
               ".py", ".pyc", ".yml", ".yaml", ".md", ".json", ".jsonl")  # fmt: skip


class TooManyFiles(Exception):
    pass


def written_since(started: float, places: Iterable[str], skip: str, most: int) -> Iterator[str]:
    """Files at or under `places` that changed after `started`, shallowest first, apart from those under `skip`."""
    pending = collections.deque(os.path.realpath(place) for place in places)
    seen = {os.path.realpath(skip)}
    looked = 0
    while pending:
        path = pending.popleft()
        if path in seen:
            continue
        seen.add(path)
        try:
            if not os.path.isdir(path):
                if os.path.isfile(path) and os.path.getmtime(path) >= started - CLOCK_SLACK_SECONDS:
                    yield path
                continue
            names = [name for name in os.listdir(path) if name not in SKIPPED_FOLDERS]
        except OSError:
            continue
        looked += len(names)
        if looked > most:
            raise TooManyFiles(path)
        if "pyvenv.cfg" not in names and "conda-meta" not in names:
            inside = [os.path.join(path, name) for name in names]
            pending += [os.path.realpath(each) if os.path.islink(each) else each for each in inside]


def places_named(arguments: Iterable[str]) -> list[str]:
    """The paths among a script's arguments, such as an output folder."""
    values = [argument.partition("=")[2] if argument.startswith("-") else argument for argument in arguments]
    return [value for value in values if value and os.path.exists(value) and len(os.path.abspath(value)) > 3]


def may_hold_weights(path: str) -> bool:
    return not path.lower().endswith(NOT_WEIGHTS) and "tfevents" not in os.path.basename(path)
