"""Writing a script, and running it with and without tfcheck."""

import json
import os
import subprocess
import sys
import textwrap
import time

from tests.support import tfcheck


def write(folder, source, name="train.py"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source), encoding="utf-8")
    return path


def plain(folder, *arguments, env=None, **options):
    environment = {**os.environ, **(env or {})}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", **options)


def watched(folder, *arguments, **options):
    """The finished process, and its summary."""
    result = tfcheck("run", "--python", sys.executable, "--out", "record", *arguments, cwd=folder, **options)
    return result, summary(folder)


def started(folder, *arguments, env=None, **options):
    command = [sys.executable, "-m", "tfcheck", "run", "--python", sys.executable, "--out", "record", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen(command, cwd=folder, env={**os.environ, **(env or {})}, **pipes, **options)


def summary(folder):
    return json.loads((folder / "record" / "summary.json").read_text())


def finding(report, code):
    [found] = [each for each in report["findings"] if each["code"] == code]
    return found


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
