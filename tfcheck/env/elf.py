"""Reads what the loader reads of a Linux library, without loading it: cuBLAS alone is several hundred MB."""

from __future__ import annotations

import mmap
import os
import re
import struct
from typing import NamedTuple

MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
PT_LOAD, PT_DYNAMIC = 1, 2
DT_NEEDED, DT_STRTAB, DT_RPATH, DT_RUNPATH = 1, 5, 15, 29


class Links(NamedTuple):
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()  # searched before LD_LIBRARY_PATH
    runpath: tuple[str, ...] = ()  # searched after it; a file that has this has no RPATH


def read_links(path: str) -> Links | None:
    """None if the file is not a whole 64-bit library."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
            strings = _dynamic_strings(image) if image[: len(MAGIC)] == MAGIC else None
    except (OSError, ValueError, OverflowError, struct.error, StopIteration):
        return None
    if strings is None:
        return None
    origin = os.path.dirname(path)

    def folders(wanted: int) -> tuple[str, ...]:
        entries = (entry for tag, text in strings if tag == wanted for entry in text.split(":"))
        return tuple(dict.fromkeys(re.sub(r"\$\{?ORIGIN\}?", lambda _: origin, entry) for entry in entries))

    runpath = folders(DT_RUNPATH)
    return Links(
        tuple(text for tag, text in strings if tag == DT_NEEDED), () if runpath else folders(DT_RPATH), runpath
    )


def _dynamic_strings(image: mmap.mmap) -> list[tuple[int, str]]:
    table, entry_size, count = struct.unpack_from("<32xQ14xHH", image)
    # Each is (type, offset in the file, address in memory, size).
    segments = [struct.unpack_from("<I4xQQ8xQ", image, table + index * entry_size) for index in range(count)]
    if any(offset + size > len(image) for _, offset, _, size in segments):
        raise ValueError("cut short")
    start, length = next((offset, size) for kind, offset, _, size in segments if kind == PT_DYNAMIC)
    entries = list(struct.iter_unpack("<qQ", image[start : start + length]))
    address = next(value for tag, value in entries if tag == DT_STRTAB)
    base = next(
        address - at + offset for kind, offset, at, size in segments if kind == PT_LOAD and at <= address < at + size
    )
    return [
        (tag, os.fsdecode(image[base + value : image.find(b"\0", base + value)]))
        for tag, value in entries
        if tag in (DT_NEEDED, DT_RPATH, DT_RUNPATH)
    ]
