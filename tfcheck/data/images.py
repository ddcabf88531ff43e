"""Reading one image file: what it is, whether TensorFlow can decode it, and its pixels on demand."""

from __future__ import annotations

import hashlib
import io
import os
import stat
from typing import TYPE_CHECKING, NamedTuple

from tfcheck.data import png
from tfcheck.wording import size

if TYPE_CHECKING:
    from PIL import Image

# Past these, a file would take too much memory in each worker. An 8K photograph has 33 million pixels.
MAX_PIXELS = 64_000_000
MAX_BYTES = 512 * 2**20
LIMITS = f"{MAX_PIXELS:,} pixels or {size(MAX_BYTES)}"

OTHER_FORMATS = ("JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF")
PILLOW_COLOURS = {"1": "grey", "L": "grey", "I": "grey", "F": "grey", "LA": "grey with alpha", "P": "palette"}
IMPOSTORS = (
    (b"version https://git-lfs", "is a Git LFS pointer, not the image"),
    (b"<", "is a web page, not an image"),
    (b"\x89png", "has a damaged signature, as after a transfer in text mode"),
)


class ImageFacts(NamedTuple):
    format: str | None = None  # by content; None when the file was not read that far
    width: int = 0
    height: int = 0
    colours: str = "RGB"
    depth: int = 8
    digest: bytes = b""  # equal for copies of one file
    unreadable: str | None = None  # why the system would not give us the file
    corrupt: str | None = None  # why TensorFlow rejects it
    quirk: str | None = None  # a flaw that TensorFlow overlooks
    too_large: bool = False  # past LIMITS, so only partly checked

    @property
    def usable(self) -> bool:
        return self.format is not None

    @property
    def grey(self) -> bool:
        return self.colours.startswith("grey")

    @property
    def lossy(self) -> bool:
        return self.format in ("JPEG", "WEBP", "AVIF") or self.colours == "palette"


class Picture:
    """The pixels of a sound file, in 8-bit RGB, decoded as late and as little as its format allows."""

    def __init__(self, source: png.Png | Image.Image) -> None:
        self._source = source
        self.size = source.header[:2] if isinstance(source, png.Png) else source.size
        self._corners: list[Image.Image] = []

    def whole(self) -> Image.Image:
        if isinstance(self._source, png.Png):
            self._source = self._source.decode(*self.size)
        return self._source

    def in_grey(self) -> Picture:
        return Picture(self.whole().convert("L").convert("RGB"))

    def corner(self, width: int, height: int) -> Image.Image:
        """An image that starts at the top left and is at least this large, or as large as the picture."""
        width, height = min(width, self.size[0]), min(height, self.size[1])
        if not isinstance(self._source, png.Png) or self._source.header.interlaced:
            return self.whole()
        for corner in self._corners:
            if corner.width >= width and corner.height >= height:
                return corner
        self._corners.append(self._source.decode(width, height))
        return self._corners[-1]


class Reading(NamedTuple):
    facts: ImageFacts
    picture: Picture | None = None


def read_image(path: str, *, quick: bool = False) -> Reading:
    """`quick` stops after the structure and checksums, and gives no picture."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            return Reading(ImageFacts(unreadable="is not a regular file"))
        if status.st_size > MAX_BYTES:
            return Reading(ImageFacts(too_large=True))
        with open(path, "rb", buffering=0) as file:
            data = file.read()
    except OSError as error:
        what = "is a link that cannot be followed" if os.path.islink(path) else "cannot be read"
        return Reading(ImageFacts(unreadable=f"{what} ({error.strerror})"))
    try:
        return _read_png(data, quick) if data.startswith(png.SIGNATURE) else _read_other(data, quick)
    except png.Corrupt as reason:
        return Reading(ImageFacts(corrupt=f"{reason} ({len(data):,} bytes)"))


def load_rgb(path: str) -> Image.Image | None:
    """The whole picture, or None for a file that `read_image` finds fault with."""
    picture = read_image(path).picture
    return picture.whole() if picture else None


def _read_png(data: bytes, quick: bool) -> Reading:
    file = png.Png(data)
    width, height, depth, colour, _ = file.header
    too_large = width * height > MAX_PIXELS
    picture = None
    if not quick and not too_large:
        file.inflate()
        picture = Picture(file)
    facts = ImageFacts("PNG", width, height, png.COLOURS[colour], depth, file.digest)
    return Reading(facts._replace(quirk=file.quirk, too_large=too_large), picture)


def _read_other(data: bytes, quick: bool) -> Reading:
    from PIL import Image, UnidentifiedImageError

    if not data:
        raise png.Corrupt("is empty")
    Image.init()
    stream = io.BytesIO(data)
    try:
        image = Image.open(stream, formats=[name for name in OTHER_FORMATS if name in Image.OPEN])
        kind = "JPEG" if image.format == "MPO" else str(image.format)
        # Pillow forgives a lost end marker, and TensorFlow does not.
        if kind == "JPEG" and data.find(b"\xff\xd9", stream.tell()) < 0:
            raise EOFError("it has no end marker")
        too_large = image.width * image.height > MAX_PIXELS
        picture = None if quick or too_large else Picture(_to_rgb(image))
    except UnidentifiedImageError:
        start = data[:64].lstrip().lower()
        reasons = [reason for prefix, reason in IMPOSTORS if start.startswith(prefix)]
        raise png.Corrupt(reasons[0] if reasons else "is not an image, or its header is damaged") from None
    except Image.DecompressionBombError:
        raise png.Corrupt(f"claims a gigantic size; the limit for checking is {LIMITS}") from None
    except Exception as error:  # Pillow's decoders raise many kinds of error on damaged files
        raise png.Corrupt(f"cannot be decoded: {error}") from None
    colours = PILLOW_COLOURS.get(image.mode.partition(";")[0], image.mode)
    depth = 16 if image.mode.startswith("I;16") else 8
    digest = hashlib.blake2b(data, digest_size=16).digest()
    return Reading(ImageFacts(kind, image.width, image.height, colours, depth, digest, too_large=too_large), picture)


def _to_rgb(image: Image.Image) -> Image.Image:
    import numpy as np
    from PIL import Image

    if image.mode.startswith("I;16"):  # Pillow would clip these at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return image.convert("RGB")
