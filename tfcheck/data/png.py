"""A PNG reader that accepts what TensorFlow's libpng accepts, and decodes no more pixels than it is asked for.

Undoing the row filters is most of a decoder's time and cannot fail, so a verdict needs only the chunks and the
inflated stream. A filter looks up and to the left, so any rectangle at the top left can be decoded alone.
"""

from __future__ import annotations

import contextlib
import hashlib
import struct
import zlib
from typing import TYPE_CHECKING, NamedTuple

from isal import isal_zlib

if TYPE_CHECKING:
    from PIL import Image

SIGNATURE = b"\x89PNG\r\n\x1a\n"
MAX_SIDE = 1_000_000  # libpng's limit
MAX_PIXELS = 2**29 - 1  # TensorFlow's limit
MAX_DEFLATE_RATIO = 1032
MAX_SURPLUS = 2**26  # bytes past the last row that are worth inflating to find the stream's end
LIBPNG_READ = 8192
STORED_BLOCK = 65535

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
SAMPLES = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
COLOURS = {GREY: "grey", RGB: "RGB", PALETTE: "palette", GREY_ALPHA: "grey with alpha", RGBA: "RGBA"}
# Every legal colour type and depth, with Pillow's mode and raw mode. 16 bits keep their high byte, as in TensorFlow.
MODES = {
    (GREY, 1): ("1", "1"),
    (GREY, 2): ("L", "L;2"),
    (GREY, 4): ("L", "L;4"),
    (GREY, 8): ("L", "L"),
    (GREY, 16): ("L", "L;16B"),
    (RGB, 8): ("RGB", "RGB"),
    (RGB, 16): ("RGB", "RGB;16B"),
    (PALETTE, 1): ("P", "P;1"),
    (PALETTE, 2): ("P", "P;2"),
    (PALETTE, 4): ("P", "P;4"),
    (PALETTE, 8): ("P", "P"),
    (GREY_ALPHA, 8): ("LA", "LA"),
    (GREY_ALPHA, 16): ("RGBA", "LA;16B"),
    (RGBA, 8): ("RGBA", "RGBA"),
    (RGBA, 16): ("RGBA", "RGBA;16B"),
}
ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
CHUNK_START = struct.Struct(">I4s")
CHECKSUM = struct.Struct(">I")


class Corrupt(Exception):
    """TensorFlow would reject the file. The message says why, as a phrase about the file."""


class Header(NamedTuple):
    width: int
    height: int
    depth: int
    colour: int
    interlaced: bool

    def row_bytes(self, width: int) -> int:
        """With the filter byte."""
        return 1 + (width * SAMPLES[self.colour] * self.depth + 7) // 8

    def passes(self) -> list[tuple[int, int]]:
        """The count and length of the rows in each pass."""
        grids = ADAM7 if self.interlaced else ((0, 0, 1, 1),)
        sizes = [(len(range(x, self.width, dx)), len(range(y, self.height, dy))) for x, y, dx, dy in grids]
        return [(height, self.row_bytes(width)) for width, height in sizes if width and height]

    def stream_bytes(self) -> int:
        return sum(count * length for count, length in self.passes())


class Png:
    """Construction checks the chunks, `inflate` checks the stream, and `decode` then gives pixels."""

    def __init__(self, data: bytes) -> None:
        self.quirk: str | None = None  # a flaw that TensorFlow overlooks
        self._palette: bytes | None = None
        self._stream: list[memoryview] = []
        self._rows = b""
        self._read_chunks(data)
        if sum(map(len, self._stream)) * MAX_DEFLATE_RATIO < self.header.stream_bytes():
            raise Corrupt(f"has too little data for the {self.header.width}x{self.header.height} pixels it claims")

    def _read_chunks(self, data: bytes) -> None:
        view, start = memoryview(data), len(SIGNATURE)
        checksums: list[int] = []
        kind, stream_closed = b"", False
        while kind != b"IEND":
            if start + 12 > len(data):
                raise Corrupt("is cut short")
            length, kind = CHUNK_START.unpack_from(data, start)
            end = start + 8 + length
            if not kind.isalpha():
                raise Corrupt("is damaged between two chunks")
            if end + 4 > len(data):
                raise Corrupt("is cut short")
            if (kind == b"IHDR") != (not checksums):
                raise Corrupt("has its header missing or repeated")
            (checksum,) = CHECKSUM.unpack_from(data, end)
            checksums.append(checksum)
            if isal_zlib.crc32(view[start + 4 : end]) != checksum:
                if kind[:1].isupper():
                    raise Corrupt(f"fails the checksum of its {kind.decode()} chunk")
                self.quirk = f"fails the checksum of its optional {kind.decode()} chunk"
            if kind != b"IDAT":
                stream_closed = bool(self._stream)
                self._read_chunk(kind, view[start + 8 : end])
            elif not stream_closed:
                self._stream.append(view[start + 8 : end])
            start = end + 4
        if not self._stream:
            raise Corrupt("holds no image data")
        if self.header.colour == PALETTE and self._palette is None:
            raise Corrupt("has no palette before its image data")
        # The checksums stand for the content, and the stream's own checksum is among the last bytes.
        summary = struct.pack(f">{len(checksums) + 1}I", start, *checksums) + data[start - 32 : start]
        self.digest = hashlib.blake2b(summary, digest_size=16).digest()

    def _read_chunk(self, kind: bytes, body: memoryview) -> None:
        if kind == b"IHDR":
            self.header = _read_header(body)
        elif kind == b"PLTE":
            if self.header.colour == PALETTE:
                if self._palette is not None or len(body) % 3 or not 0 < len(body) <= 768:
                    raise Corrupt("has an invalid palette")
                if not self._stream:
                    self._palette = bytes(body)
            elif self.header.colour in (RGB, RGBA) and not body and not self._stream:
                raise Corrupt("has an empty palette")
        elif kind[:1].isupper() and kind != b"IEND":
            raise Corrupt(f"has an unknown critical chunk, {kind.decode()}")

    def inflate(self) -> None:
        self._rows = self._inflate_if_flawless() or self._inflate_like_libpng()
        self._stream = []
        start = 0
        for count, length in self.header.passes():
            if max(self._rows[start : start + count * length : length]) > 4:
                raise Corrupt("has a row with an unknown filter")
            start += count * length

    def _inflate_if_flawless(self) -> bytes | None:
        stream, expected = b"".join(self._stream), self.header.stream_bytes()
        if 256 << (stream[0] >> 4) < min(expected, 32768):  # only zlib holds a stream to the window it declares
            return None
        inflater = isal_zlib.decompressobj()
        with contextlib.suppress(isal_zlib.error):  # type: ignore[arg-type]  # its stub names an instance
            rows = inflater.decompress(stream, expected + 1)
            if inflater.eof and len(rows) == expected:
                return rows
        return None

    def _inflate_like_libpng(self) -> bytes:
        """libpng forgives a flaw that it meets after the last row, so the verdict depends on how it reads."""
        pieces = (body[at : at + LIBPNG_READ] for body in self._stream for at in range(0, len(body), LIBPNG_READ))
        inflater = zlib.decompressobj(0)

        def read(most: int) -> bytes:
            piece = inflater.unconsumed_tail or next(pieces, None)
            if piece is None or inflater.eof:
                raise Corrupt("has image data that ends early, under valid checksums")
            return inflater.decompress(piece, most)

        rows = bytearray()
        try:
            for count, length in self.header.passes():
                for end in range(len(rows) + length, len(rows) + (count + 1) * length, length):
                    while len(rows) < end:
                        rows += read(end - len(rows))
        except zlib.error:
            raise Corrupt("has damaged image data under valid checksums") from None
        surplus = 0
        with contextlib.suppress(zlib.error):
            while not inflater.eof and surplus < MAX_SURPLUS and (surplus := surplus + len(read(STORED_BLOCK))):
                pass
        if surplus or not inflater.eof:
            self.quirk = "holds more image data than its header says" if surplus else "has a flaw after its last row"
        return bytes(rows)

    def decode(self, width: int, height: int) -> Image.Image:
        """The top left corner in 8-bit RGB. An interlaced file can only be decoded whole."""
        import numpy as np
        from PIL import Image

        header, rows = self.header, memoryview(self._rows)
        if not header.interlaced:
            stride = header.row_bytes(header.width)
            grid = np.frombuffer(rows[: height * stride], np.uint8).reshape(height, stride)
            rows = grid[:, : header.row_bytes(width)].ravel().data
        mode, raw_mode = MODES[header.colour, header.depth]
        image = Image.new(mode, (width, height), None)
        image.frombytes(_stored(rows), "zip", raw_mode, int(header.interlaced))
        if self._palette is not None:
            image.putpalette(self._palette.ljust(768, b"\0"))
        return image if mode == "RGB" else image.convert("RGB")


def _read_header(body: memoryview) -> Header:
    if len(body) != 13:
        raise Corrupt("has an invalid header")
    width, height, depth, colour, compression, filtering, interlace = struct.unpack(">IIBBBBB", body)
    if not width or not height or (colour, depth) not in MODES or compression or filtering or interlace > 1:
        raise Corrupt("has an invalid header")
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise Corrupt(
            f"claims {width}x{height} pixels; TensorFlow's limit is {MAX_PIXELS:,} in all and {MAX_SIDE:,} a side"
        )
    return Header(width, height, depth, colour, bool(interlace))


def _stored(rows: memoryview) -> bytes:
    """Rows as the uncompressed zlib stream that Pillow's unfiltering wants. It stops before any checksum."""
    parts: list[bytes | memoryview] = [b"\x78\x01"]
    for start in range(0, len(rows), STORED_BLOCK):
        block = rows[start : start + STORED_BLOCK]
        parts += (struct.pack("<BHH", 0, len(block), len(block) ^ 0xFFFF), block)
    return b"".join(parts)
