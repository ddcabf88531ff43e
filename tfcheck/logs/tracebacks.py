"""The exception that ended a run, and the user's line that raised it."""

from __future__ import annotations

import re
from typing import NamedTuple

from tfcheck.logs.progress import read_progress
from tfcheck.logs.text import Hit, LogText

LONGEST_TRACEBACK = 20_000
_EXCEPTION = re.compile(
    r"(?:Error|\.error|Exception|BadZip[Ff]ile|StopIteration|KeyboardInterrupt)"
    r"(?: \(see above for traceback\))?(?::|$|(?= ?Traceback \(most))",
    re.M,
)
_NAME_BEFORE = re.compile(r"(?<![\w.])(?:[A-Za-z_][\w.]*)?\Z")
_FRAME = re.compile(r'File "([^"\n]{1,300})", line (\d+)')
_LIBRARY = re.compile(
    r"(?:site|dist)-packages|[/\\]lib[/\\]|tfcheck.agent.|\.pyx$|^<|autograph_generated|ipykernel|/tmp/tmp\w+\.py", re.I
)
_CHAINED = re.compile(r"[^\n]*\n(?:The above exception was|During handling of)[^\n]*\n((?:.|\n(?![\w.]+: ))*)")
# What a launcher, a container or a logger puts before each line.
_TAG = re.compile(r"(?:^|[\])|>] ?|\d:\d\d[\d.,:Z]* |(?:ERROR|stderr)[: -]+|^E |errors?: |^\W{1,4})\Z", re.I)


class Failure(NamedTuple):
    name: str  # "ValueError"
    hit: Hit  # of the name
    start: int  # of its traceback


def last_failure(log: LogText) -> Failure | None:
    for match in reversed(list(_EXCEPTION.finditer(log.text))[-50:]):
        prefix = _NAME_BEFORE.search(log.text[max(match.start() - 100, 0) : match.start()])
        begin = match.start() - len(prefix[0] if prefix else "")
        name = log.text[begin : match.end()].split()[0].rstrip(":").rpartition(".")[2]
        earliest = max(begin - LONGEST_TRACEBACK, 0)
        # IPython names the exception at the top too, which is all that a paste cut short has.
        is_heading = log.text[match.end() : match.end() + 10].lstrip(" ").startswith("Traceback")
        start = begin if is_heading else log.text.rfind("Traceback", earliest, begin)
        frame = _FRAME.search(log.text, earliest, begin)
        has_frames = start >= 0 or frame
        on_own_line = match[0].endswith(":") and _opens_message(log, begin)
        # "Error: ..." alone is a script's own word; "except ValueError:" is a line of its source.
        if name == "Error" or not (has_frames or on_own_line) or log.text.endswith("except ", 0, begin):
            continue
        if start >= 0 and _is_ignored(log, start):
            continue
        # With no traceback, and training after it, it was caught and printed.
        if not has_frames and _trains_after(log, match.end()):
            continue
        return Failure(name, Hit(begin, match.end(), ()), start if start >= 0 else frame.start() if frame else begin)
    return None


def _opens_message(log: LogText, begin: int) -> bool:
    before = log.text[max(begin - 200, 0) : begin].rpartition("\n")[2]
    return bool(_TAG.search(before)) and not re.search("warn|ignor|retry|skip|caught|cause", before, re.I)


def cut_off_failure(log: LogText) -> Hit | None:
    """For a log with no exception: a traceback that stops before naming one, or an op's word that it failed."""
    start = max(len(log.text) - LONGEST_TRACEBACK, 0)
    for phrase in (r"traceback \(most recent call last", r"op requires failed at \S+(?: \S+){0,4} : (?!out of range)"):
        for hit in log.find_all(phrase, start=start)[-1:]:
            if not _is_ignored(log, hit.start) and not _trains_after(log, hit.end):
                return hit
    return None


def _is_ignored(log: LogText, start: int) -> bool:
    """Python prints what a destructor raises, and carries on."""
    return "Exception ignored" in log.text[max(start - 200, 0) : start]


def _trains_after(log: LogText, position: int) -> bool:
    return any(each.has_loss for each in read_progress(log.text[position : position + 5000]))


def user_frame(log: LogText, hit: Hit) -> str | None:
    """ "train.py:88": the innermost frame outside the libraries, in the traceback that leads to a message."""
    earliest = max(hit.start - LONGEST_TRACEBACK, 0)
    start = log.text.rfind("Traceback", earliest, hit.start)
    frames = _FRAME.findall(log.text, start, hit.start) if start >= 0 else []
    # A library that wraps its own error leaves the user's frames to the next traceback.
    chained = _CHAINED.match(log.text, hit.end, hit.end + LONGEST_TRACEBACK)
    frames = (_FRAME.findall(chained[1]) if chained else []) + frames
    return next((f"{path}:{line}" for path, line in reversed(frames) if not _LIBRARY.search(path)), None)
