"""The functions that rewritten code reaches, as `builtins.__tfcheck__`."""

from __future__ import annotations

import functools
from threading import get_ident
from typing import Any, Callable

from tfcheck.agent.internals import in_function, tracing
from tfcheck.agent.recovery.eager import EagerSteps
from tfcheck.agent.session import Session


def script_hooks(session: Session) -> dict[str, Callable[..., Any]]:
    eager, steps, guard = EagerSteps(session), session.steps, session.guard

    def counting() -> bool:
        """A loop within a step, or within a graph that is being traced, is no batch loop."""
        inside = session.current_attempt() is not None or (session.frameworks_ready and tracing() and in_function())
        return not inside and "counters" not in guard.retired

    def each(where: str, uses_item: bool, source: Any, iterable: Any) -> Any:
        turns = guard("counters", steps.each, where, uses_item, source, iterable) if counting() else None
        return iterable if turns is None else turns

    def test(where: str, condition: Any) -> Any:
        if counting():
            guard("counters", steps.test, where)
        return condition

    def load(function: Any) -> Any:
        return steps.loader(function) if session.attempt is None and get_ident() == session.thread else function

    def draw(function: Any) -> Any:
        attempt = session.current_attempt()
        return load(function) if attempt is None or tracing() else functools.partial(attempt.draw, function)

    return {
        "for": each,
        "while": test,
        "leave": lambda where: guard("counters", steps.leave_while, where),
        "draw": draw,
        "load": load,
        "overwrites": session.saves.overwrites,
        **{name: getattr(eager, name) for name in ("begin", "keep", "has", "kept", "failed", "end")},
    }
