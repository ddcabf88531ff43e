"""Finding a library's words in a log, however a terminal or a paste has broken its lines."""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

MOST_HITS = 200
QUOTE_BEFORE = 100
QUOTE_AFTER = 220
_ANSI = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
# A paste into a bug report is quoted, or has its error set in bold.
_MARKUP = re.compile(r"^(?:> )+|(?<!\*)\*\*(?:(?=[A-Z]|tensorflow)|(?<=[^\s*]..)$)", re.M)
_BACKSPACES = re.compile(r"\x08\x08*\r?")
_PREFIX = r"\d{4}-\d\d-\d\d [\d:.]+: [IWEF] \S+\] |[IWEF]\d{4} [\d:.]+ +\d+ \S+\] "
# What begins a message, in text that has lost its newlines.
_MESSAGE_START = re.compile(rf"{_PREFIX}|WARNING:\w+:|Traceback \(most|File \"|Epoch:? \[?\d")
_LINE_START = re.compile(rf"{_MESSAGE_START.pattern}|\s|\d+/|\[TL\]|Killed|[\w.]+(?:Error|Warning): |[/$]|[A-Z]:\\")
_WHAT_PRECEDES = re.compile(rf"(?:{_PREFIX}|WARNING:\w+:|\S+\.py:\d+: (?=\w+Warning))|\S*\.(?=\w+Error: )")
_CUE = re.compile(r"(?:[^\\.\[(){?*+|$^](?![?*{]))+")
WITHOUT_DIGITS = str.maketrans("", "", "0123456789 ")


class Hit(NamedTuple):
    start: int
    end: int
    groups: tuple[str, ...]  # as the log spells them


class LogText:
    """Text to search without regard to case, underscores, or where its lines break."""

    def __init__(self, text: str) -> None:
        text = text.replace("\u2018", "'").replace("\u2019", "'")  # as a web page sets quotes
        if "**" in text or "\n> " in text or text.startswith("> "):
            text = _MARKUP.sub("", text)
        self.text = "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))
        # Only ASCII is lowered, so that both forms have one length.
        self._flat = self.text.encode(errors="replace").lower().decode().replace("\n", " ").replace("_", " ")

    def find(self, *phrases: str, start: int = 0, end: int | None = None) -> Hit | None:
        """The first of these that occurs. Each is a lower-case pattern that begins with plain words."""
        end = len(self._flat) if end is None else end
        for phrase in phrases:
            cue = _CUE.match(phrase)
            # Looking for the plain words first spares compiling hundreds of patterns that cannot match.
            first = self._flat.find(cue[0] if cue else "", max(start, 0), end)
            match = re.compile(phrase).search(self._flat, first, end) if first >= 0 else None
            if match:
                groups = tuple(self.text[slice(*match.span(index + 1))] for index in range(len(match.groups())))
                return Hit(match.start(), match.end(), groups)
        return None

    def find_all(self, phrase: str, *, start: int = 0) -> list[Hit]:
        hits: list[Hit] = []
        while len(hits) < MOST_HITS and (hit := self.find(phrase, start=hits[-1].end if hits else start)):
            hits.append(hit)
        return hits

    def near(self, hit: Hit, *phrases: str, before: int = 0, after: int = 0) -> Hit | None:
        return self.find(*phrases, start=hit.start - before, end=hit.end + after)

    def quote(self, hit: Hit) -> str:
        """The message around a hit, without its time stamp."""
        before = self.text[max(hit.start - 4 * QUOTE_BEFORE, 0) : hit.start].rpartition("\n")[2]
        found = self.text[hit.start : hit.end].replace("\n", " ")
        cuts = [match.end() for match in _WHAT_PRECEDES.finditer(before + found) if match.end() <= len(before)]
        before = re.sub(r"\{\{function_node .*?\}\} ", "", before[max(cuts, default=0) :])
        if len(before) > QUOTE_BEFORE:
            before = "... " + before[-QUOTE_BEFORE:].partition(" ")[2]
        after = _MESSAGE_START.split(self.text[hit.end : hit.end + QUOTE_AFTER + 1].partition("\n")[0])[0]
        if len(after) > QUOTE_AFTER:
            after = after.rpartition(" ")[0] + " ..."
        return (before + found + after).strip()


def plain_lines(text: str) -> list[str]:
    """Without colours, and with each drawing of a progress bar as a line of its own."""
    if "\x1b" in text:
        text = _ANSI.sub("", text)
    if "\b" in text:
        text = _BACKSPACES.sub("\n", text)
    return text.replace("\xa0", " ").splitlines()  # a web page keeps its columns with no-break spaces


def cleaned(text: str) -> str:
    """Without colours and backspaces, and with the lines that a terminal wrapped joined again."""
    lines = plain_lines(text)
    lengths = Counter(map(len, lines))
    # A terminal leaves no line longer than its width. A paste may mix its lines with others.
    widest = max(lengths, default=0)
    widths = {width for width in (80, 120) if lengths[width] >= 4}
    if 40 <= widest <= 250 and (lengths[widest] > 1 or widest in (79, 80, 100, 120, 132)):
        widths.add(widest)
    # Text that was wrapped between words has as many lines a little short of the width.
    widths = {width for width in widths if lengths[width] >= sum(lengths[width - short] for short in range(2, 6))}
    if not widths:
        return "\n".join(lines)
    # What also stands as a line after a short one is no continuation.
    whole = {after.translate(WITHOUT_DIGITS) for line, after in zip(lines, lines[1:]) if len(line) not in widths}
    whole = {kind for kind in whole if len(kind) > 4}
    pieces, begins, follows_full = [], "", False
    for line in lines:
        opening = line[:12].translate(WITHOUT_DIGITS)[:4]
        continues = follows_full and line and opening != begins and not _starts_line(line)
        if not continues or line.translate(WITHOUT_DIGITS) in whole:
            pieces.append("\n")
            begins = opening
        pieces.append(line)
        follows_full = len(line) in widths
    return "".join(pieces[1:])


def _starts_line(line: str) -> bool:
    return bool(_LINE_START.match(line)) and not re.match(r" \S|/(?!usr|opt|home|root|bin|content)", line)
