"""What watching costs a healthy step. `_by_turns.py` trains with the hooks and without, in one process."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

HEADER = ("Work", "Step", "In our hooks", "In our thread", "Share (goal 1%)", "Whole step", "Supervisor")
SCRIPT = Path(__file__).with_name("_by_turns.py")
# The interface, the shape of step, the network and the side of the images. The first of each are about 10 ms.
CASES = [
    ("run", "traced", "plain", 56),
    ("run", "traced", "gan", 34),
    ("run", "fit", "plain", 56),
    ("run", "eager", "plain", 22),
    ("run", "eager", "gan", 8),
    ("run", "traced", "gan", 96),
    ("watch", "traced", "plain", 56),
    ("watch", "fit", "plain", 56),
    ("watch", "eager", "plain", 22),
]


def measure() -> Iterator[tuple[str, ...]]:
    for interface, *case in CASES:
        runner = ["-m", "tfcheck", "run", "--allow-cpu", "--python", sys.executable] if interface == "run" else []
        with tempfile.TemporaryDirectory() as folder, Path(folder, "printed").open("w+") as printed:
            command = [sys.executable, *runner, str(SCRIPT), *map(str, case)]
            subprocess.run(command, cwd=folder, stdout=printed, stderr=subprocess.DEVNULL, check=True)
            printed.seek(0)
            result = json.loads(printed.readlines()[-1])
        step = statistics.median(result["alone"])
        (hooks, hooks_error), (whole, whole_error) = map(_mean_and_error, (result["hooks"], result["added"]))
        yield (
            f"`{interface}`, {case[0]}{', GAN' * (case[1] == 'gan')}",
            f"{step * 1e3:.1f} ms",
            f"{hooks * 1e6:.0f} ± {hooks_error * 1e6:.0f} µs",
            f"{result['thread'] * 1e6:.0f} µs",
            f"{(hooks + result['thread']) / step:.2%}",
            f"{whole / step:+.1%} ± {whole_error / step:.1%}",
            f"{result['supervisor'] / step:.1%}" if interface == "run" else "",
        )


def _mean_and_error(values: list[float]) -> tuple[float, float]:
    return statistics.fmean(values), statistics.stdev(values) / len(values) ** 0.5
