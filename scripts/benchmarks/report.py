"""`tfcheck report --html` on the demo's record, and on the largest that a run can leave."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tfcheck.training.facts import MOST_SERIES
from tfcheck.training.series import MOST_POINTS

SAMPLE = Path(__file__).resolve().parents[2] / "tests" / "run" / "record-format-1" / "summary.json"


def measure() -> Iterator[tuple[str, str, str, str]]:
    small, large = json.loads(SAMPLE.read_bytes()), json.loads(SAMPLE.read_bytes())
    readings = [[2000 * index, 1 / (1 + index)] for index in range(MOST_POINTS)]
    large["facts"]["series"] = {f"loss_{number}": readings for number in range(2 * MOST_SERIES)}
    for name, summary in (("the demo's run", small), (f"a million steps of {2 * MOST_SERIES} losses", large)):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "summary.json").write_text(json.dumps(summary))
            page, times = Path(folder, "run.html"), []
            for _ in range(3):
                start = time.perf_counter()
                command = [sys.executable, "-m", "tfcheck", "report", folder, "--html", str(page)]
                subprocess.run(command, capture_output=True, check=True)
                times.append(time.perf_counter() - start)
            yield f"`report --html`, {name}", "", "", f"{min(times):.2f} s; {page.stat().st_size / 1000:,.0f} kB"
