"""tfcheck's own words during a run. They go to stderr, and keep out of the way of the script's."""

from __future__ import annotations

import contextlib
import os
import sys
import time

from tfcheck.findings import Report, Severity
from tfcheck.render.terminal import printable
from tfcheck.training.rules import SYMPTOMS

FIRST_LINE_SECONDS, LONGEST_PAUSE_SECONDS = 30, 600
MAY_PASS = ("weights-frozen", "metric-plateau", "discriminator-collapse", "input-starved", "retracing")
SAVE_CURSOR, RESTORE_CURSOR = "\x1b7", "\x1b8"


class Status:
    """On a terminal, the status has the last row, taken out of scrolling. In a pipe, it is a line now and then."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty() and sys.platform != "win32" and os.environ.get("TERM", "dumb") != "dumb"
        self._announced: set[tuple[str, Severity]] = set()
        self._passing: dict[str, str] = {}  # the messages of those that may yet be taken back
        self._rows = 0
        self._pause = FIRST_LINE_SECONDS
        self._due = time.monotonic() + self._pause

    def say(self, text: str) -> None:
        # A progress bar of the script's may have left the cursor in the middle of a line.
        self._write("\r\x1b[K" * self._on_terminal + f"tfcheck: {printable(text)}\n")

    def announce(self, report: Report) -> None:
        """One line for each new finding. Its evidence and fix come at the end, and are in the record meanwhile."""
        codes = {finding.code for finding in report.findings}
        for code in [code for code in self._passing if code not in codes]:
            message = self._passing.pop(code)
            if not any(code in SYMPTOMS.get(cause, ()) for cause in codes):
                self.say(f"no longer so, at step {report.facts['steps']:,}: {message}")
        for finding in report.findings:
            if (finding.code, finding.severity) not in self._announced:
                self._announced.add((finding.code, finding.severity))
                place = f"{finding.where}: " if finding.where else ""
                self.say(f"{place}{finding.severity.value}: {finding.message} [{finding.code}]")
                if finding.code in MAY_PASS:
                    self._passing[finding.code] = finding.message

    def show(self, line: str) -> None:
        if self._on_terminal:
            with contextlib.suppress(OSError):
                if os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp():
                    self._draw(line, *os.get_terminal_size(sys.stderr.fileno()))
        elif time.monotonic() >= self._due:
            self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
            self._due = time.monotonic() + self._pause
            self.say(line)

    def clear(self) -> None:
        if self._rows:
            self._write(f"{SAVE_CURSOR}\x1b[r\x1b[{self._rows};1H\x1b[2K{RESTORE_CURSOR}")
            self._rows = 0

    def _draw(self, line: str, columns: int, rows: int) -> None:
        if rows < 5:
            return
        # One write, so that the script's output cannot come between. Index and reverse index make room below.
        room = f"\x1bD\x1bM{SAVE_CURSOR}\x1b[1;{rows - 1}r{RESTORE_CURSOR}" if rows != self._rows else ""
        text = f" tfcheck: {line} "[: columns - 1]
        self._write(f"{room}{SAVE_CURSOR}\x1b[{rows};1H\x1b[2K\x1b[7m{text}\x1b[0m{RESTORE_CURSOR}")
        self._rows = rows

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError, ValueError):
            sys.stderr.write(text)
            sys.stderr.flush()
