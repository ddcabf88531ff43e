"""What comparing an LR file with its HR file can show."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

UNKNOWN_KERNEL = "an unknown kernel, blur or noise"


class Fault(str, Enum):
    SIZE = "size"
    OTHER_IMAGE = "other-image"
    FLIPPED = "flipped"
    ROTATED = "rotated"
    BGR = "bgr"
    SHIFTED = "shifted"
    COLOURS = "colours"
    PARTLY = "partly"


class Match(NamedTuple):
    fault: Fault | None = None
    detail: str = ""  # a phrase about the LR file
    kernel: str | None = None  # of a right pair; None when the picture is too flat or small to tell
