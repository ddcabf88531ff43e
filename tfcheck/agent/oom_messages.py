"""The exceptions that mean out of memory, and what their text says. The agent and `tfcheck log` both read them here."""

from __future__ import annotations

import re
from typing import NamedTuple

FAILED_ALLOCATIONS = (
    "oom when allocating",
    "out of memory while trying to allocate",
    "out of memory allocating",
    "failed to allocate memory",
    "failed to allocate request for",
    "unable to allocate output tensor",
    "dst tensor is not initialized",
)
_ALLOCATION_FAILED = re.compile("|".join(FAILED_ALLOCATIONS), re.I)
# cuDNN's search for an algorithm fails for other reasons too, so these count only beside a sign of exhaustion.
_SEARCH_FAILED = re.compile(
    r"No algorithm worked|Failed to get convolution algorithm|Failed to determine best cudnn|Autotuning failed"
    r"|Failed to call (?:Then|Do)Rnn",
    re.I,
)
_EXHAUSTED = re.compile(r"RESOURCE.EXHAUSTED|ALLOC_FAILED|out.of.memory", re.I)
# ResourceExhaustedError is also what a full disk or too many open files raise.
_OTHER_RESOURCE = re.compile(r"No space left|Too many open files|quota exceeded|File too large|Too many links", re.I)
_TENSORFLOW_ERRORS = ("InternalError", "UnknownError", "NotFoundError", "XlaRuntimeError")

_SHAPE = re.compile(r"(?:with|of) shape ?[\[(]([\d, ]*)[\])]")
_DTYPE = re.compile(r"and (?:data )?type (\w+)")
_DEVICE = re.compile(
    r" on \S*?([CG]PU):(\d+)|allocator \(?(GPU)_(\d+)|to \S*?(GPU):(\d+) in order|allocator \(?(?:mkl|bfc_)?(cpu)", re.I
)
_AMOUNT = re.compile(r"(?:allocate|allocating|request for) (\d+(?:\.\d+)?)\.? ?(?:([KMGTPE])i?B|B|bytes)\b")
_BITS = {"half": 16, "float": 32, "double": 64, "bool": 8}


class Allocation(NamedTuple):
    """The request that failed. What the text does not say is None."""

    device: str | None  # "GPU:0" or "CPU:0"
    shape: tuple[int, ...] | None
    dtype: str | None
    requested_bytes: int | None


def means_out_of_memory(type_name: str, message: str) -> bool:
    """Whether an exception surely means that memory ran out. `type_name` may be qualified by its module."""
    if type_name.endswith("MemoryError"):
        return True
    if type_name.endswith("ResourceExhaustedError"):
        return bool(_ALLOCATION_FAILED.search(message)) or not _OTHER_RESOURCE.search(message)
    if not type_name.endswith(_TENSORFLOW_ERRORS):
        return False
    return bool(_ALLOCATION_FAILED.search(message) or (_SEARCH_FAILED.search(message) and _EXHAUSTED.search(message)))


def read_oom(message: str) -> Allocation:
    failed = _ALLOCATION_FAILED.search(message)
    # A graph error quotes its stack first, which may speak of other shapes and devices.
    detail = message[failed.start() :] if failed else message
    sides, kind, amount = _SHAPE.search(detail), _DTYPE.search(detail), _AMOUNT.search(detail)
    shape = tuple(int(side) for side in re.findall(r"\d{1,19}", sides[1])) if sides else None
    dtype = kind[1] if kind else None
    requested = _tensor_bytes(shape, dtype) if shape is not None and dtype else None
    if requested is None and amount and len(amount[1]) < 30:
        requested = round(float(amount[1]) * 1024 ** " KMGTPE".index(amount[2] or " "))
    return Allocation(_device(detail) or _device(message), shape, dtype, requested)


def _device(text: str) -> str | None:
    found = _DEVICE.search(text)
    if not found:
        return None
    kind, *index = filter(None, found.groups())
    return f"{kind.upper()}:{index[0] if index else 0}"


def _tensor_bytes(shape: tuple[int, ...], dtype: str) -> int | None:
    width = re.search(r"\d{1,3}$", dtype)
    bits = int(width[0]) if width else _BITS.get(dtype)
    if bits is None or len(shape) > 8:
        return None
    for side in shape:
        bits *= side
    return bits // 8
