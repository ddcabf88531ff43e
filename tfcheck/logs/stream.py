"""Reading a log of any size in bounded memory.

A long log is a few kinds of line, repeated with other numbers. Lines are told apart by what is left without their
digits, which takes no Python loop. Every new kind of line is read, and so are the two ends of the log and its rare
lines. The rest is sampled, with a search for the places where an epoch, a phase or the finite losses end.
"""

from __future__ import annotations

import codecs
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import compress, count
from typing import BinaryIO, NamedTuple, cast

from tfcheck.findings import CannotCheck
from tfcheck.logs.progress import read_progress
from tfcheck.logs.text import cleaned

BLOCK = 2**20
END = 2**16  # read in full at either end of a log longer than one block
SAMPLES = 8
RARE_LINES = 24
NEW_LINES = 40
LONGEST_SAMPLE = 1000
MOST_KINDS = 100_000
MOST_NEW_KINDS = 1000
# Hexadecimal digits, padding and the fill of a bar vary like numbers do.
_VARYING = b"0123456789abcdef =>.\b" + bytes(range(0x80, 0x100))
_ALARMS = (b"rror", b"arning", b"WARNING", b".cc:", b"illed", b"Traceback", b'File "', b" nan")
_RECORD_HEADS = (b" Epoch", b" epoch", b" Step", b" step", b" Iter", b" iter")
_BINARY = re.compile(rb"[\x00-\x06\x0e-\x1a]")


class Part(NamedTuple):
    """A stretch of the log."""

    runs: list[str]  # unbroken runs of lines, to read for progress
    messages: str
    sampled: bool  # lines were left out before each run, and after the last


def read_parts(stream: BinaryIO) -> Iterator[Part]:
    buffered = io.BufferedReader(cast("io.RawIOBase", stream))
    encoding = json.detect_encoding(buffered.peek(4))
    utf8 = buffered if encoding == "utf-8" else codecs.EncodedFile(buffered, "utf-8", encoding, "replace")
    pending = utf8.read(BLOCK)
    if len(_BINARY.findall(pending[:1000])) > 10:
        raise CannotCheck("this is not a text file; if it is compressed, pipe it in: zcat FILE | tfcheck log -")
    if more := utf8.read(BLOCK):
        head, pending = _cut(_in_lines(pending), END)
        yield _whole(head)
        seen: set[int] = set()
        for number in count():
            block, pending = _cut(pending + _in_lines(more), -END)
            yield _sampled(block, seen, find_epoch_end=number % 8 == 0)
            if not (more := utf8.read(BLOCK)):
                break
    yield _whole(pending)


def _whole(data: bytes) -> Part:
    text = cleaned(data.decode(errors="replace"))
    return Part([text], text, sampled=False)


def _in_lines(data: bytes) -> bytes:
    """With a newline between records, even where the log has only carriage returns or lost its newlines."""
    sample = data[-END:]
    if sample.count(b"\r") > 2 * sample.count(b"\r\n"):
        return data.replace(b"\r", b"\n")
    if sample.count(b"\n") * LONGEST_SAMPLE > len(sample):
        return data
    for head in _RECORD_HEADS:
        if sample.count(head) * LONGEST_SAMPLE > len(sample):
            return data.replace(head, b"\n" + head[1:])
    return re.sub(rb" (?=\d+/\d|\d+ \[|\d{4}-\d\d-\d\d )", b"\n", data)


def _cut(data: bytes, near: int) -> tuple[bytes, bytes]:
    near = near if near >= 0 else max(len(data) + near, 0)
    at = data.rfind(b"\n", max(near - END, 0), near) + 1 or near
    return data[:at], data[at:]


def _sampled(block: bytes, seen: set[int], *, find_epoch_end: bool) -> Part:
    lines = block.split(b"\n")
    new, rare = _new_and_rare_lines(block, seen)
    samples = list(range(0, len(lines), max(len(lines) // SAMPLES, 1)))
    turns = [*_spread(new, NEW_LINES), *_turning_points(lines, samples, find_epoch_end or bool(new))]
    chosen = {*samples, *_spread(rare, RARE_LINES), *(at + step for at in turns for step in range(-2, 3))}
    around_new = {at + step for at in new for step in (-1, 0, 1)}
    return Part(
        [b"\n".join(line[:LONGEST_SAMPLE] for line in run).decode(errors="replace") for run in _runs(lines, chosen)],
        cleaned(b"\n".join(line for run in _runs(lines, around_new) for line in run).decode(errors="replace")),
        sampled=True,
    )


def _new_and_rare_lines(block: bytes, seen: set[int]) -> tuple[list[int], list[int]]:
    """The numbers of the first line of each new kind, and of the lines whose kind is rare in this block."""
    if len(set(_kinds(block[:END]))) > MOST_NEW_KINDS // 2:
        return sorted(_alarming_lines(block)), []
    kinds = _kinds(block)
    counts = Counter(kinds)
    new = {kind for kind in counts if hash(kind) not in seen}
    if len(seen) > MOST_KINDS:
        seen.clear()
    seen.update(map(hash, new))
    rare = {kind for kind, times in counts.items() if times * 50 <= len(kinds)}
    first_at = dict(zip(reversed(kinds), range(len(kinds) - 1, -1, -1))) if new else {}
    rare_lines = list(compress(count(), map(rare.__contains__, kinds))) if rare else []
    return sorted(first_at[kind] for kind in new), rare_lines


def _kinds(block: bytes) -> list[bytes]:
    return block.translate(None, _VARYING).rstrip(b"\n").split(b"\n")


def _alarming_lines(data: bytes) -> set[int]:
    """Where nearly every line is of its own kind, as in a list of files, only these can be the libraries' messages."""
    found = set()
    for word in _ALARMS:
        line, after = 0, 0
        for _ in range(MOST_NEW_KINDS):
            at = data.find(word, after)
            if at < 0:
                break
            line += data.count(b"\n", after, at)
            found.add(line)
            after = at + 1
    return found


def _spread(indices: list[int], most: int) -> list[int]:
    return indices[:: -(-len(indices) // most) or 1]


def _runs(lines: list[bytes], chosen: set[int]) -> list[list[bytes]]:
    runs: list[list[bytes]] = []
    for at in sorted(chosen):
        if 0 <= at < len(lines):
            if not runs or at - 1 not in chosen:
                runs.append([])
            runs[-1].append(lines[at])
    return runs


def _turning_points(lines: list[bytes], samples: list[int], find_epoch_end: bool) -> Iterator[int]:
    """Where the first epoch in the block ends, and where its totals or the finiteness of its values first change."""

    def state(at: int) -> tuple[object, object]:
        # Not every line has counters: the nearest that has them speaks for it.
        for line in lines[at : at + 4]:
            for record in read_progress(line[:LONGEST_SAMPLE].decode(errors="replace")):
                if record.step is not None:
                    return record.epoch, (record.epoch_total, record.step_total, b"nan" in line)
        return None, None

    states = [state(at) for at in samples]
    for aspect in (0, 1) if find_epoch_end else (1,):
        changes = (at for at in range(1, len(samples)) if states[at][aspect] != states[0][aspect])
        if (changed := next(changes, None)) is not None:
            low, high = samples[changed - 1], samples[changed]
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if state(middle)[aspect] == states[0][aspect] else (low, middle)
            yield high
