"""Reading a log of any size in bounded memory.

A long log is a few kinds of line, repeated with other numbers. Lines are told apart by what is left without their
digits, which takes no Python loop. Every new kind of line is read, and so are the two ends of the log and its rare
lines. The rest is sampled, with a search for the places where an epoch, a phase or the finite losses end.
"""

from __future__ import annotations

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
SAMPLES = 12
RARE_LINES = 24
NEW_LINES = 40
LONGEST_SAMPLE = 1000
MOST_KINDS = 100_000
MOST_NEW_KINDS = 1000  # in one block
# Hexadecimal digits, padding and the fill of a bar vary like numbers do.
_VARYING = b"0123456789abcdef =>.\b" + bytes(range(0x80, 0x100))
_ALARMS = (b"rror", b"arning", b"WARNING", b".cc:", b"illed", b"Traceback", b'File "', b" nan")
_RECORD_HEADS = (" Epoch", " epoch", " Step", " step", " Iter", " iter")


class Part(NamedTuple):
    """A stretch of the log."""

    runs: list[str]  # unbroken runs of lines, to read for progress
    messages: str
    sampled: bool  # lines were left out before each run, and after the last


def read_parts(stream: BinaryIO) -> Iterator[Part]:
    buffered = io.BufferedReader(cast("io.RawIOBase", stream))
    text = io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)), errors="replace", newline="")
    pending = text.read(BLOCK)
    if pending.count("\0", 0, 1000) > 2 or pending.count("\ufffd", 0, 1000) > 250:
        raise CannotCheck("this is not a text file; if it is compressed, pipe it in: zcat FILE | tfcheck log -")
    if more := text.read(BLOCK):
        head, pending = _cut(_in_lines(pending), END)
        yield _whole(head)
        kinds: set[int] = set()
        while more:
            block, pending = _cut(pending + _in_lines(more), -END)
            yield _sampled(block, kinds)
            more = text.read(BLOCK)
    yield _whole(pending)


def _whole(text: str) -> Part:
    text = cleaned(text)
    return Part([text], text, sampled=False)


def _in_lines(text: str) -> str:
    """With "\\n" between records, even where the log has only carriage returns or lost its newlines."""
    text = text.replace("\r", "\n")
    sample = text[-END:]
    if sample.count("\n") * LONGEST_SAMPLE > len(sample):
        return text
    for head in _RECORD_HEADS:
        if sample.count(head) * LONGEST_SAMPLE > len(sample):
            return text.replace(head, "\n" + head)
    return re.sub(r" (?=\d+/\d|\d+ \[|\d{4}-\d\d-\d\d )", "\n", text)


def _cut(text: str, near: int) -> tuple[str, str]:
    near = near if near >= 0 else max(len(text) + near, 0)
    at = text.rfind("\n", max(near - END, 0), near) + 1 or near
    return text[:at], text[at:]


def _sampled(block: str, seen: set[int]) -> Part:
    data = block.encode()
    lines = data.split(b"\n")
    kinds = data.translate(None, _VARYING).split(b"\n")
    counts = Counter(kinds)
    new = {kind for kind in counts if hash(kind) not in seen}
    if len(seen) > MOST_KINDS:
        seen.clear()
    if len(new) <= MOST_NEW_KINDS:
        seen.update(map(hash, new))

    firsts: list[int] = []
    if len(new) > MOST_NEW_KINDS:
        firsts = sorted(_alarming_lines(data))
    elif new:
        first_at = dict(zip(reversed(kinds), range(len(kinds) - 1, -1, -1)))
        firsts = sorted(first_at[kind] for kind in new)
    rare = {kind for kind, times in counts.items() if times * 50 <= len(lines) and kind not in new}
    rarest = list(compress(count(), map(rare.__contains__, kinds))) if rare else []
    samples = _spread(list(range(0, len(lines), max(len(lines) // SAMPLES, 1))), SAMPLES + 1)
    turns = [*_spread(firsts, NEW_LINES), *_turning_points(lines, samples)]
    chosen = {*samples, *_spread(rarest, RARE_LINES), *(at + step for at in turns for step in range(-2, 3))}
    around_new = {at + step for at in firsts for step in (-1, 0, 1)}
    return Part(
        ["\n".join(line[:LONGEST_SAMPLE].decode(errors="replace") for line in run) for run in _runs(lines, chosen)],
        cleaned(b"\n".join(line for run in _runs(lines, around_new) for line in run).decode()),
        sampled=True,
    )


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


def _turning_points(lines: list[bytes], samples: list[int]) -> Iterator[int]:
    """Where the first epoch in the block ends, and where its totals or the finiteness of its values first change."""

    def state(at: int) -> tuple[object, object]:
        # Not every line has counters: the nearest that has them speaks for it.
        for line in lines[at : at + 4]:
            for record in read_progress(line[:LONGEST_SAMPLE].decode(errors="replace")):
                if record.step is not None:
                    return record.epoch, (record.epoch_total, record.step_total, b"nan" in line)
        return None, None

    states = [state(at) for at in samples]
    for aspect in (0, 1):
        changes = (at for at in range(1, len(samples)) if states[at][aspect] != states[0][aspect])
        if (changed := next(changes, None)) is not None:
            low, high = samples[changed - 1], samples[changed]
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if state(middle)[aspect] == states[0][aspect] else (low, middle)
            yield high
