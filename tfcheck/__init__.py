"""Finds why SRGAN-style TensorFlow training fails, and carries it through out-of-memory errors.

The agent imports this package inside the user's interpreter, so this file suits Python 3.7 and loads nothing early.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfcheck.data.check import check_data
    from tfcheck.env.check import check_env
    from tfcheck.run.watch import watch

__version__ = "0.1.0"
__all__ = ["check_data", "check_env", "watch"]

_MODULES = {"check_data": "tfcheck.data.check", "check_env": "tfcheck.env.check", "watch": "tfcheck.run.watch"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tfcheck' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
