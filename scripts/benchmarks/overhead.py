"""What watching costs a healthy step. `_by_turns.py` trains with the hooks and without, in one process."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HEADER = ("Work", "Step", "In our hooks", "In our thread", "Share (goal 1%)", "Whole step", "Supervisor")
SCRIPT = Path(__file__).with_name("_by_turns.py")
# The interface, the shape of step, the network, and the milliseconds that a step is to take.
CASES = [
    ("run", "traced", "plain", 10),
    ("run", "traced", "gan", 10),
    ("run", "fit", "plain", 10),
    ("run", "eager", "plain", 10),
    ("run", "eager", "gan", 10),
    ("run", "traced", "gan", 50),
    ("watch", "traced", "plain", 10),
    ("watch", "fit", "plain", 10),
    ("watch", "eager", "plain", 10),
]
TURNS, TRIAL_TURNS, TRIALS, SMALLEST_SIDE = 150, 4, 4, 8


def measure() -> Iterator[tuple[str, ...]]:
    for interface, *case, milliseconds in CASES:
        result = _train(interface, *case, _side_for(milliseconds / 1000, *case), TURNS)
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


def _side_for(seconds: float, shape: str, network: str) -> int:
    """A step's time is nearly linear in its pixels. An eager one may take longer at any size."""
    side, timings = SMALLEST_SIDE, {}
    for _ in range(TRIALS):
        timings[side] = statistics.median(_train("watch", shape, network, side, TRIAL_TURNS)["alone"])
        least = timings[SMALLEST_SIDE]
        if least > seconds or abs(timings[side] / seconds - 1) < 0.05:
            break
        growth = (seconds - least) / max(timings[side] - least, seconds / 64)
        side = max(round(side * growth**0.5), SMALLEST_SIDE + 1)
    return side


def _train(interface: str, *arguments: object) -> dict[str, Any]:
    runner = ["-m", "tfcheck", "run", "--allow-cpu", "--python", sys.executable] if interface == "run" else []
    with tempfile.TemporaryDirectory() as folder, Path(folder, "printed").open("w+") as printed:
        command = [sys.executable, *runner, str(SCRIPT), *map(str, arguments)]
        subprocess.run(command, cwd=folder, stdout=printed, stderr=subprocess.DEVNULL, check=True)
        printed.seek(0)
        return json.loads(printed.readlines()[-1])


def _mean_and_error(values: list[float]) -> tuple[float, float]:
    return statistics.fmean(values), statistics.stdev(values) / len(values) ** 0.5
