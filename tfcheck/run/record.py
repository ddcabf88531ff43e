"""The run record: `summary.json` and `events.jsonl`. A full or locked folder costs the record, never the run."""

from __future__ import annotations

import contextlib
import json
import math
import tempfile
import time
from pathlib import Path
from typing import Any, Callable

from tfcheck.files import write_atomically
from tfcheck.findings import FORMAT, CannotCheck, NotChecked, Report
from tfcheck.render.json import render_json

RUNS = Path(".tfcheck", "runs")
SUMMARY, EVENTS = "summary.json", "events.jsonl"
# Of each kind of event, this many are kept, and then ever fewer, so that a record of any run stays small.
ALL_KEPT = 500
ROUTINE = (
    "progress",
    "printed",
    "values",
    "losses",
    "trains",
    "device-memory",
    "saved",
    "module",
    "thawed",
    "retracing",
)
UNRECORDED = ("printed", "losses", "references")
SUMMARY_SHARE = 0.001  # of one core, for judging and writing
SHORTEST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 2, 30


class Record:
    def __init__(self, out: Path | None) -> None:
        self.problem: str | None = None
        self._due = 0.0
        self._counts: dict[str, int] = {}
        if out is not None and any((out / name).exists() for name in (SUMMARY, EVENTS)):
            raise CannotCheck(f"{out} already holds a {SUMMARY} or {EVENTS}. Give --out a new folder.")
        try:
            self.folder = (out or _new_folder()).absolute()
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / EVENTS).touch()
        except OSError as error:
            self.folder = Path(tempfile.mkdtemp(prefix="tfcheck-run-"))
            self.problem = f"{error}; the record is in {self.folder}"
        self.add([{"event": "record", "time": time.time(), "format": FORMAT}])

    def add(self, events: list[dict[str, Any]]) -> None:
        lines = [json.dumps(finite(event)) + "\n" for event in events if self._keeps(event["event"])]
        if lines:
            try:
                with (self.folder / EVENTS).open("a", encoding="utf-8") as file:
                    file.writelines(lines)
            except OSError as error:
                self.problem = str(error)

    def is_due(self, events: list[dict[str, Any]]) -> bool:
        """Whether the summary should be written anew, for its age or for the news in `events`."""
        return time.monotonic() >= self._due or any(event["event"] not in ROUTINE for event in events)

    def update(self, judge: Callable[[], Report]) -> Report:
        began = time.thread_time()
        report = judge()
        self.summarise(report)
        pause = (time.thread_time() - began) / SUMMARY_SHARE
        self._due = time.monotonic() + min(max(pause, SHORTEST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
        return report

    def summarise(self, report: Report) -> None:
        if self.problem:
            report.not_checked.append(NotChecked("run record", self.problem))
        # Indenting takes ten times as long.
        indent = None if report.facts["status"] == "running" else 2
        try:
            write_atomically(self.folder / SUMMARY, render_json(report, indent).encode())
        except OSError as error:
            self.problem = str(error)

    def _keeps(self, kind: str) -> bool:
        count = self._counts[kind] = self._counts.get(kind, 0) + 1
        return kind not in UNRECORDED and count % (1 << (count // ALL_KEPT).bit_length()) == 0


def finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: finite(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _new_folder() -> Path:
    RUNS.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError), (RUNS.parent / ".gitignore").open("x") as file:
        file.write("*\n")
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=RUNS))
