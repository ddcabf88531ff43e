"""Choosing the user's interpreter, and starting the agent in it."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
from pathlib import Path

from tfcheck.findings import CannotCheck


def choose_python(requested: str | None) -> str:
    """`requested`, else our own interpreter if it has TensorFlow, else the `python` on PATH."""
    if requested is None:
        if importlib.util.find_spec("tensorflow") is not None:
            return sys.executable
        return shutil.which("python") or shutil.which("python3") or sys.executable
    found = shutil.which(requested)
    if found is None:
        raise CannotCheck(
            f"--python {requested} is not a program. Give the path of a Python, such as .venv/bin/python."
        )
    # Links stay unresolved: a virtual environment's Python is a link to one without its packages.
    return os.path.abspath(found)


def agent_command(python: str, module: str, *arguments: str) -> list[str]:
    """The command that calls `main()` of `tfcheck.agent.<module>` in `python`, with `sys.argv[1:] == arguments`."""
    return [python, str(Path(__file__).with_name("agent") / "start" / "__main__.py"), module, *arguments]
