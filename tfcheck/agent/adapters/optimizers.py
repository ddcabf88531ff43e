"""The hook on an optimizer's update, which every generation of optimizers shares."""

from __future__ import annotations

import functools
import traceback
import types
from threading import get_ident
from typing import Any

from tfcheck.agent.frames import caller
from tfcheck.agent.hooks import Args, Kwargs
from tfcheck.agent.internals import tracing
from tfcheck.agent.recovery.journal import Journal
from tfcheck.agent.recovery.step import Step
from tfcheck.agent.session import Session
from tfcheck.agent.shortcuts import to_update, updating


def watch_updates(session: Session, base: type, name: str) -> None:
    """Hook `name` wherever it is defined: loss scaling overrides it, and calls its inner optimizer's."""

    def around(original: Any, args: Args, kwargs: Kwargs) -> Any:
        thread = get_ident()
        if thread in updating:
            return original(*args, **kwargs)
        if name == "apply_gradients":
            # The pairs may be a one-shot zip.
            args = (args[0], *map(list, args[1:2]), *args[2:])
            kwargs = {key: list(value) if key == "grads_and_vars" else value for key, value in kwargs.items()}
        session.guard("optimizers", _report, session, name, args, kwargs)
        attempt = session.current_attempt() if not tracing() else None
        if attempt is not None and session.guard("undo", attempt.begins_update) is False:
            return None
        unbuilt = None
        if attempt is not None:
            attempt.in_update = True
            unbuilt = session.guard("undo", _keep_unbuilt, session, args[0]) if attempt.journal else None
        updating.add(thread)
        try:
            result = original(*args, **kwargs)
        except Exception as error:
            if unbuilt is not None and _came_from_build(error):
                unbuilt.restore_attributes()
            raise
        finally:
            updating.discard(thread)
        if attempt is not None:
            attempt.in_update = False
        return result

    session.optimizer_types += (base,)
    for kind in _with_subclasses(base):
        if name in vars(kind):
            session.hooks.wrap(kind, name, around, functools.partial(to_update, session, name == "apply_gradients"))


def watch_minimize(session: Session, base: type) -> None:
    """`minimize` with a function for its loss holds a whole eager step."""
    steps: dict[str | None, Step] = {}

    def around(original: Any, args: Args, kwargs: Kwargs) -> Any:
        loss = args[1] if len(args) > 1 else kwargs.get("loss")
        if not callable(loss) or not session.can_begin():
            return original(*args, **kwargs)
        where = caller()
        return session.replayable_call(steps.setdefault(where, Step(where)), original, args, kwargs)

    if hasattr(base, "minimize"):
        session.hooks.wrap(base, "minimize", around)


def _report(session: Session, name: str, args: Args, kwargs: Kwargs) -> None:
    given = [*args[1:], *(kwargs[key] for key in ("grads_and_vars", "grads", "trainable_variables") if key in kwargs)]
    variables: Any
    if name == "apply_gradients":
        gradients, variables = [pair[0] for pair in given[0]], [pair[1] for pair in given[0]]
    else:
        gradients, variables = given[0], given[1] if len(given) > 1 else None
        variables = getattr(args[0], "_trainable_variables", ()) if variables is None else variables
    if isinstance(variables, (list, tuple)) and variables:
        session.updates_weights(args[0], gradients, variables)


def _is_built(optimizer: Any) -> bool:
    """The legacy optimizers make what is missing at each update, and so count as built."""
    attributes = vars(optimizer)
    return attributes.get("built", attributes.get("_built", not hasattr(optimizer, "build")))


def _keep_unbuilt(session: Session, outer: Any) -> Journal | None:
    """An optimizer that runs out of memory while it makes its slots takes itself for built, with half of them."""
    both = (outer, getattr(outer, "inner_optimizer", None))
    unbuilt = [each for each in both if each is not None and not _is_built(each)]
    if not unbuilt:
        return None
    journal = Journal(session.guard)
    for optimizer in unbuilt:
        attributes = vars(optimizer)
        journal.keep_attributes((optimizer, name) for name in {*attributes, "_built"})
        # TensorFlow wraps the list of variables, and refuses to save one that was shortened the usual way.
        wrappers = [each for each in attributes.values() if type(each).__name__ == "ListWrapper"]
        journal.keep_attributes((wrapper, name) for wrapper in wrappers for name in list(vars(wrapper)))
        # Keras 3 also lists its variables by id, and a new slot may get the id of one that is gone.
        tracked = getattr(attributes.get("_tracker"), "stored_ids", {})
        journal.keep_attributes((types.SimpleNamespace(ids=ids), "ids") for ids in tracked.values())
    return journal


def _came_from_build(error: Exception) -> bool:
    return any(frame.f_code.co_name == "build" for frame, _ in traceback.walk_tb(error.__traceback__))


def _with_subclasses(base: type) -> list[type]:
    children: list[type] = base.__subclasses__()
    return list(dict.fromkeys([base, *(each for child in children for each in _with_subclasses(child))]))
