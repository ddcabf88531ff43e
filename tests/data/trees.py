"""Pictures and data sets of our own making."""

import io
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tfcheck.data.resample import shrink

TRAIN_HR, TRAIN_LR = "DIV2K_train_HR", "DIV2K_train_LR_bicubic/X4"
VALID_HR, VALID_LR = "DIV2K_valid_HR", "DIV2K_valid_LR_bicubic/X4"

posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX links, pipes, names or quoting")


def picture(seed, width=144, height=120):
    """Coloured noise at several scales, which has a photograph's mix of broad shapes and detail."""
    random = np.random.default_rng(seed)
    total = np.full((height, width, 3), 128.0)
    for cell, strength in ((48, 0.5), (12, 0.3), (3, 0.2)):
        coarse = random.integers(0, 256, (height // cell + 2, width // cell + 2, 3), np.uint8)
        total += strength * (np.asarray(Image.fromarray(coarse).resize((width, height), Image.BICUBIC)) - 128.0)
    return total.clip(0, 255).astype(np.uint8)


def save(path, pixels, format=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(np.ascontiguousarray(pixels))
    image.save(path, format, **options)
    return path


def encode(pixels, format="PNG", **options):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, format, **options)
    return content.getvalue()


def load(path):
    with Image.open(path) as image:
        return np.array(image.convert("RGB"))


def write_pairs(root, hr_pattern, lr_pattern, numbers, scale=4, **size):
    for number in numbers:
        hr = picture(number, **size)
        save(root / hr_pattern.format(number), hr)
        if lr_pattern:
            save(root / lr_pattern.format(number), shrink(hr, scale))
    return root


def write_div2k(root, train=range(1, 5), valid=range(801, 803), **size):
    write_pairs(root, TRAIN_HR + "/{:04}.png", TRAIN_LR + "/{:04}x4.png", train, **size)
    return write_pairs(root, VALID_HR + "/{:04}.png", VALID_LR + "/{:04}x4.png", valid, **size)


def chunk(kind, body=b""):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def split_chunks(data):
    chunks, start = [], 8
    while start < len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        chunks.append((kind, data[start + 8 : start + 8 + length]))
        start += 12 + length
    return chunks


def join_chunks(chunks):
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks)


def header(width, height, depth=8, colour=2, interlace=0):
    return b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace)


def with_rows(data, change):
    """The PNG with its inflated rows changed, under valid checksums."""
    chunks = split_chunks(data)
    rows = zlib.decompress(b"".join(body for kind, body in chunks if kind == b"IDAT"))
    return join_chunks([chunks[0], (b"IDAT", zlib.compress(change(rows))), (b"IEND", b"")])


def faults(report):
    """The codes of errors and warnings. A small set always has its note."""
    return [finding.code for finding in report.ranked if finding.severity != "note"]


def only_fault(report):
    (finding,) = [finding for finding in report.findings if finding.severity != "note"]
    return finding


def snapshot(root):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*") if path.is_file()}
