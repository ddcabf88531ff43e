"""Telling the user's code from libraries and from ours, in files, stacks and tracebacks."""

from __future__ import annotations

import functools
import os
import re
import sys
import threading
from inspect import CO_OPTIMIZED
from types import FrameType, TracebackType
from typing import Any, Iterator

OURS = os.path.dirname(os.path.abspath(__file__)) + os.sep
HAS_LOCALS_PROXY = sys.version_info >= (3, 13)
SEE_LOCALS = frozenset(("locals", "vars", "exec"))
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


@functools.lru_cache(maxsize=None)
def is_users(path: str) -> bool:
    installed = "site-packages" in path or "dist-packages" in path or "__autograph_generated" in path
    return not installed and not path.startswith((OURS, STANDARD_LIBRARY, "<frozen", "<string"))


def user_frames(frame: FrameType | None = None) -> Iterator[FrameType]:
    frame = frame or sys._getframe(1)
    while frame is not None:
        if is_users(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def place(path: str, line: int) -> str:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    cell = getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(path)
    if cell:
        return f"{cell[1]}:{line}"
    here = os.getcwd() + os.sep
    return f"{path[len(here) :] if path.startswith(here) else path}:{line}"


def caller() -> str | None:
    """The innermost line of the user's that is running."""
    return next((place(frame.f_code.co_filename, frame.f_lineno) for frame in user_frames()), None)


def local_values(frame: FrameType) -> dict[str, Any]:
    code = frame.f_code
    if not code.co_flags & CO_OPTIMIZED:
        return frame.f_locals
    if HAS_LOCALS_PROXY:
        return dict(frame.f_locals)
    # Before 3.13, `f_locals` fills the very dictionary that `locals()` returns, which would keep old tensors alive.
    if not SEE_LOCALS.isdisjoint(code.co_names):
        return {}
    snapshot = frame.f_locals
    values = snapshot.copy()
    snapshot.clear()
    return values


def values_in(frame: FrameType, names: tuple[str, ...]) -> list[Any]:
    """With the parts of each small tuple or dictionary, as a batch can be one."""
    local, values = local_values(frame), []
    for name in names:
        value: Any = local[name] if name in local else frame.f_globals.get(name)
        values.append(value)
        if type(value) in (tuple, dict) and len(value) <= 8:
            values += value.values() if type(value) is dict else value
    return values


def name_in_script(target: Any) -> str | None:
    """What the script calls `target`, such as "G" or "self.generator". A helper may call every network "model"."""
    # A replica has a thread of its own, while the script waits in the main one.
    is_replica = type(threading.current_thread()).__name__ == "_MirroredReplicaThread"
    waiting = user_frames(sys._current_frames()[threading.main_thread().ident or 0]) if is_replica else ()
    for frame in reversed([*user_frames(), *waiting]):
        scope = {**frame.f_globals, **local_values(frame)}
        for name, value in scope.items():
            if value is target and name != "self":
                return name
        for name, value in list(getattr(scope.get("self"), "__dict__", {}).items()):
            if value is target:
                return f"self.{name}"
    return None


def drop_our_frames_from_message(error: BaseException) -> None:
    """AutoGraph copies the stack into the message of an error in a graph."""
    ours = re.compile(rf'^ *File "{re.escape(OURS)}.*\n.*\n', re.M)
    if any(isinstance(each, str) and ours.search(each) for each in error.args):
        error.args = tuple(ours.sub("", each) if isinstance(each, str) else each for each in error.args)


def without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    entries = []
    while traceback is not None:
        if not traceback.tb_frame.f_code.co_filename.startswith(OURS):
            entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        entry.tb_next, traceback = traceback, entry
    return traceback
