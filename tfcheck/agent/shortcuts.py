"""The hooks' short ways within an eager step that has no snapshot and no plan, for what it has done before.

After an op, the processor's caches hold nothing of ours, and each statement costs about a microsecond. So these call
little. What they do not know goes the long way, which then makes it known.
"""

from __future__ import annotations

from threading import get_ident
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfcheck.agent.session import Session

updating: set[int] = set()  # the threads in an optimizer: loss scaling calls its inner one, which is no second update


def to_network(session: Session, original: Any, long_way: Any) -> Any:
    networks, steps = session.trained.networks, session.steps

    def call(*args: Any, **kwargs: Any) -> Any:
        attempt = session.plain
        if attempt is None or attempt.thread != get_ident() or id(args[0]) not in networks:
            return long_way(*args, **kwargs)
        steps.work_begins()
        return original(*args, **kwargs)

    return call


def to_gradient(session: Session, original: Any, long_way: Any) -> Any:
    usual, saw_loss = session.trained.usual, session.health.saw_loss

    def call(*args: Any, **kwargs: Any) -> Any:
        attempt = session.plain
        if attempt is None or len(args) < 3 or type(args[2]) is not list or attempt.thread != get_ident():
            return long_way(*args, **kwargs)
        if not args[2] or id(args[2][0]) not in usual:
            return long_way(*args, **kwargs)
        try:
            saw_loss(args[1], args[2][0])
        except Exception as error:
            session.short_way_broke(error)
        attempt.updated = True
        return original(*args, **kwargs)

    return call


def to_update(session: Session, takes_pairs: bool, original: Any, long_way: Any) -> Any:
    usual, arguments = session.trained.usual, 2 if takes_pairs else 3

    def call(*args: Any, **kwargs: Any) -> Any:
        attempt = session.plain
        if attempt is None or len(args) != arguments or attempt.in_update or attempt.thread != get_ident():
            return long_way(*args, **kwargs)
        if takes_pairs:
            args = (args[0], list(args[1]))  # they may be a one-shot zip
        try:
            optimizer, count, groups = usual[id(args[1][0][1] if takes_pairs else args[2][0])]
            is_usual = optimizer is args[0] and count == len(args[-1])
        except Exception:  # new weights, or arguments that the optimizer is to refuse
            is_usual = False
        if not is_usual:
            return long_way(*args, **kwargs)
        for group in groups:
            group.applied += 1
        attempt.updates += 1
        attempt.updated = attempt.in_update = True
        updating.add(attempt.thread)
        try:
            result = original(*args, **kwargs)
        finally:
            updating.discard(attempt.thread)
        attempt.in_update = False
        return result

    return call
