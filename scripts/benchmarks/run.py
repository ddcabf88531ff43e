"""What `tfcheck run` costs a healthy script: at start-up, and over a long run. `overhead.py` times its steps."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

PAIRS = 8
SCRIPT = """
import gc, sys
import tensorflow as tf

gc.collect()  # or else the next full collection, 0.15 s, falls within one short run and not the other
layers, steps = tf.keras.layers, int(sys.argv[1])
convolutions = [layers.Conv2D(16, 3, padding="same", activation="relu"), layers.Conv2D(3, 3, padding="same")]
net = tf.keras.Sequential([tf.keras.Input((2, 2, 3)), *convolutions])
optimizer, x = tf.keras.optimizers.Adam(), tf.random.uniform([8, 2, 2, 3])


@tf.function
def step(lr, hr):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((net(lr) - hr) ** 2)
    optimizer.apply_gradients(zip(tape.gradient(loss, net.trainable_weights), net.trainable_weights))
    return loss


for number, (lr, hr) in enumerate(tf.data.Dataset.from_tensors((x, x)).repeat(steps)):
    print(f"step {number}/{steps} loss: {step(lr, hr):.4f}")
net.save_weights("net.weights.h5")
"""


def measure() -> Iterator[tuple[str, str, str, str]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "train.py").write_text(SCRIPT)
        pairs = [[_run(folder, watched, 2) for watched in (False, True)] for _ in range(PAIRS)]
        alone, watched = map(min, zip(*pairs))
        yield (
            "`run`, start-up and exit",
            "plain Python",
            "at most 0.3 s more",
            f"{watched - alone:+.2f} s on {alone:.1f} s",
        )
        yield _long_run(folder)


def _long_run(folder: Path) -> tuple[str, str, str, str]:
    _run(folder, True, 100_000)
    record = max((folder / ".tfcheck" / "runs").iterdir())
    resident = json.loads((record / "summary.json").read_text())["facts"]["measured"]["resident_bytes"]
    growth = (resident[-1][1] - resident[len(resident) // 10][1]) / 2**20
    size = sum(path.stat().st_size for path in record.iterdir()) / 2**20
    return "`run`, 100,000 steps", "", "flat memory", f"script {growth:+.1f} MiB, record {size:.2f} MiB"


def _run(folder: Path, watched: bool, steps: int) -> float:
    runner = ["-m", "tfcheck", "run", "--allow-cpu", "--python", sys.executable] if watched else []
    command, began = [sys.executable, *runner, "train.py", str(steps)], time.perf_counter()
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began
