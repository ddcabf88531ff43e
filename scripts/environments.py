"""The virtual environments of the other scripts. Each is made on first use, with nothing but Python and pip."""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HAS_KERAS_2 = sys.version_info[:2] <= (3, 11)  # TensorFlow 2.15 has no wheel for a later Python

# For each environment, the arguments of each `pip install`.
INSTALLS = {
    "demo": [["-e", ".[tensorflow]"]],
    "test": [["-e", ".[tensorflow,dev]"]],
    "test-keras2": [
        ["-e", ".[tensorlayer,dev]", "tensorflow==2.15.*", "tensorlayer==2.2.5"],
        # It pins an old six, and TensorLayer has already brought all that it imports.
        ["--no-deps", "tensorlayerx==0.5.8"],
    ],
}


def python_of(name: str) -> str:
    """The interpreter of `.venv-NAME`. It is set up unless that was finished before, for the same requirements."""
    if sys.version_info[:2] < (3, 9):  # noqa: UP036
        sys.exit(f"tfcheck needs Python 3.9 or later, and this is {sys.version.split()[0]}.")
    folder = ROOT / f".venv-{name}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = folder / "set-up-for.txt"
    # An environment survives neither a move nor another Python.
    base = _digest(f"{ROOT} {sys.version}".encode())
    requirements = _digest(repr(INSTALLS[name]).encode() + (ROOT / "setup.cfg").read_bytes())
    done = stamp.read_text().split() if stamp.is_file() and python.is_file() else []
    if done != [base, requirements]:
        print(f"Setting up {folder.name}. With TensorFlow to download, that takes some minutes.", file=sys.stderr)
        if base not in done:
            advice = "On Debian and Ubuntu, install python3-venv."
            _must([sys.executable, "-m", "venv", "--clear", str(folder)], advice)
        advice = "If pip found no TensorFlow, there is none yet for this Python: run the script with an older one."
        # Editable installs from pyproject.toml came with pip 21.3.
        for arguments in (["pip>=21.3"], *INSTALLS[name]):
            _must([str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *arguments], advice)
        stamp.write_text(f"{base} {requirements}\n")
    return str(python)


def run(command: list[str], cwd: Path | None = ROOT) -> int:
    try:
        return subprocess.call(command, cwd=cwd)
    except KeyboardInterrupt:
        sys.exit(130)


def _must(command: list[str], advice: str) -> None:
    if run(command):
        sys.exit(f"Set-up failed at: {' '.join(command)}\n{advice}")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
