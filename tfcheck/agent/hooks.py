"""Putting hooks into other people's code, taking them out again, and surviving their faults."""

from __future__ import annotations

import functools
import traceback
from typing import Any, Callable, Dict, Tuple

from tfcheck.agent.frames import OURS

Args = Tuple[Any, ...]
Kwargs = Dict[str, Any]
Around = Callable[[Any, Args, Kwargs], Any]  # the original, then its arguments
Shortcut = Callable[[Any, Any], Any]  # given the original and the long way, makes the function that is called first
Emit = Callable[..., None]  # the name of an event, then its fields
INHERITED = object()
SHORT_WAYS = "short ways"  # the probe that settles steps


class Declined(Exception):
    """Raised by a hook that cannot do its work, so that the original is called as it is."""


class Hooks:
    def __init__(self, guard: Guard | None = None) -> None:
        self._guard = guard
        self._replaced: list[tuple[Any, str, Any]] = []

    def replace(self, owner: Any, name: str, value: Any) -> None:
        self._replaced.append((owner, name, vars(owner).get(name, INHERITED)))
        setattr(owner, name, value)

    def put(self, owner: Any, name: str, make_hook: Callable[[Any], Any]) -> None:
        """`make_hook` is given the original. What it makes must see to its own faults."""
        original = getattr(owner, name)
        hook = functools.wraps(original)(make_hook(original))
        # AutoGraph goes by this name to decide what it must not convert.
        hook.__module__ = "tensorflow"
        self.replace(owner, name, hook)

    def wrap(self, owner: Any, name: str, around: Around, shortcut: Shortcut = lambda _, long_way: long_way) -> None:
        """Should `around` break before it has reached the original, the original is called as if there were no hook."""
        self.put(owner, name, lambda original: shortcut(original, self._long_way(name, original, around)))

    def _long_way(self, name: str, original: Any, around: Around) -> Any:
        guard = self._guard

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            reached = False

            def reach(*args: Any, **kwargs: Any) -> Any:
                nonlocal reached
                reached = True
                return original(*args, **kwargs)

            reach.__wrapped__ = original  # type: ignore[attr-defined]
            try:
                return around(reach, args, kwargs)
            except Declined:
                pass
            except Exception as error:
                if reached or guard is None or not _is_ours(error):
                    raise
                guard.retire(f"the hook on {name}", error)
            return original(*args, **kwargs)

        return wrapper

    def remove(self) -> None:
        while self._replaced:
            owner, name, value = self._replaced.pop()
            if value is INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, value)


def _is_ours(error: Exception) -> bool:
    paths = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    return type(error).__module__ == "builtins" and all(path.startswith(OURS) for path in paths)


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
