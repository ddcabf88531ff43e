"""`tfcheck env` beside importing TensorFlow and listing its devices."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Iterator

PEER = "importing TensorFlow and listing devices"
WORK = {
    "peer": ["-c", "import tensorflow as tf; tf.config.list_physical_devices()"],
    "`env --quick`": ["-m", "tfcheck", "env", "--quick", "--allow-cpu"],
    "`check_env(quick=True)`, with its import": [
        "-c",
        "from tfcheck.env.check import check_env; check_env(quick=True)",
    ],
    "`env`": ["-m", "tfcheck", "env", "--allow-cpu"],
}


def measure() -> Iterator[tuple[str, str, str, str]]:
    best = dict.fromkeys(WORK, float("inf"))
    for _ in range(3):
        for work, arguments in WORK.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
            best[work] = min(best[work], time.perf_counter() - start)
    peer, full = best.pop("peer"), best.pop("`env`")
    for work, seconds in best.items():
        yield work, PEER, "10x faster", f"{peer / seconds:.1f}x ({seconds:.2f} s against {peer:.2f} s)"
    yield "`env`", PEER, "at most 1.25x the time, without a GPU", f"{full / peer:.2f}x ({full:.2f} s)"
