"""Prints what is installed in this interpreter, without importing any of it."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import sys

MODULES = ("tensorflow", "tensorflow_core", "tf_keras", "cv2", "matplotlib")
METADATA_FOLDER = re.compile(r"([^-]+)-([^-]+)(-.*)?\.(dist|egg)-info")


def main() -> None:
    search_path = sys.path[1:] if sys.path[0].endswith("start") else sys.path
    inventory = {
        "version": "{}.{}.{}".format(*sys.version_info),
        "prefix": sys.prefix,
        "executable": os.path.realpath(sys.executable),
        "search_path": search_path,
        "modules": {name: _origin(name) for name in MODULES},
        "distributions": _distributions(search_path),
    }
    # On a line of its own, since a sitecustomize may print too.
    print("\n" + json.dumps(inventory))


def _origin(module: str) -> str | None:
    """None also for the empty folder that an uninstall leaves, which Python would import as a namespace."""
    spec = importlib.util.find_spec(module)
    return spec.origin if spec else None


def _distributions(search_path: list[str]) -> dict[str, tuple[str, str]]:
    """The version and metadata folder of each, read from folder names: importlib.metadata is slow, and not in 3.7."""
    found: dict[str, tuple[str, str]] = {}
    for folder in (each for each in search_path if os.path.isdir(each) and os.access(each, os.R_OK)):
        for match in filter(None, map(METADATA_FOLDER.fullmatch, sorted(os.listdir(folder), reverse=True))):
            found.setdefault(re.sub(r"[_.]+", "-", match[1]).lower(), (match[2], os.path.join(folder, match[0])))
    return found
