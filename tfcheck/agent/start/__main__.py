"""Loads the agent by path, so that none of the packages installed beside tfcheck reach the user's interpreter."""

import importlib
import importlib.util
import os
import sys


def start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    spec = importlib.util.spec_from_file_location("tfcheck", os.path.normpath(os.path.join(here, "../../__init__.py")))
    assert spec and spec.loader
    sys.modules["tfcheck"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    importlib.import_module("tfcheck.agent." + sys.argv.pop(1)).main()


if __name__ == "__main__":
    start()
