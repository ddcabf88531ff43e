"""What tests of several commands share."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(
    not (SHARED / "images").is_dir(), reason="the public images are not beside the checkout"
)


def needs(package):
    return pytest.mark.skipif(importlib.util.find_spec(package) is None, reason=f"{package} is not installed")


def tfcheck(*arguments, env=None, **options):
    """Run the command as a user does."""
    command = [sys.executable, "-m", "tfcheck", *map(str, arguments)]
    environment = {**os.environ, **(env or {})}
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment, timeout=600, **options)


def tfcheck_json(*arguments, **options):
    """The exit status and the JSON report."""
    result = tfcheck(*arguments, "--json", **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result.returncode, json.loads(result.stdout)


def codes(report):
    return [finding["code"] for finding in report["findings"]]
