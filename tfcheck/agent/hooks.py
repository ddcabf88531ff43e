"""Putting hooks into other people's code, taking them out again, and surviving their faults."""

from __future__ import annotations

import functools
from typing import Any, Callable, Dict, Tuple

Args = Tuple[Any, ...]
Kwargs = Dict[str, Any]
Around = Callable[[Any, Args, Kwargs], Any]  # the original, then its arguments
Emit = Callable[..., None]  # the name of an event, then its fields
INHERITED = object()


class Hooks:
    def __init__(self) -> None:
        self._replaced: list[tuple[Any, str, Any]] = []

    def replace(self, owner: Any, name: str, value: Any) -> None:
        self._replaced.append((owner, name, vars(owner).get(name, INHERITED)))
        setattr(owner, name, value)

    def wrap(self, owner: Any, name: str, around: Around) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return around(original, args, kwargs)

        # AutoGraph goes by this name to decide what it must not convert.
        wrapper.__module__ = "tensorflow"
        self.replace(owner, name, wrapper)

    def remove(self) -> None:
        while self._replaced:
            owner, name, value = self._replaced.pop()
            if value is INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, value)


class Guard:
    """Runs our own code. A probe that raises is reported once and retired; the script never sees the error."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self.retired: set[str] = set()

    def __call__(self, probe: str, function: Callable[..., Any], *args: Any) -> Any:
        if probe in self.retired:
            return None
        try:
            return function(*args)
        except Exception as error:
            self.retire(probe, error)
            return None

    def retire(self, probe: str, error: Exception) -> None:
        if probe not in self.retired:
            self.retired.add(probe)
            self._emit("fault", probe=probe, error=f"{type(error).__name__}: {error}"[:300])
