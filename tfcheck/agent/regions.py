"""Finding the statements of an eager training step, and the names that running them again would disturb."""

from __future__ import annotations

import ast
from typing import Iterator, NamedTuple, Sequence

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
GRADIENTS = {"gradient", "jacobian", "batch_jacobian"}
UPDATES = {"apply_gradients", "apply", "minimize"}


class Names(NamedTuple):
    read: tuple[str, ...]  # every name and attribute that the region mentions
    carried: tuple[str, ...]  # rebound after their earlier value was used: put back before a replay
    scratch: tuple[str, ...]  # sure to be bound afresh: dropped before a replay, to free their memory


def own_nodes(node: ast.AST, stop: tuple[type, ...] = SCOPES) -> Iterator[ast.AST]:
    """`node` and what runs as part of it, without the insides of the functions and classes that it defines."""
    yield node
    if not isinstance(node, stop):
        for child in ast.iter_child_nodes(node):
            yield from own_nodes(child, stop)


def find_regions(block: Sequence[ast.stmt]) -> list[tuple[int, int]]:
    """Half-open ranges of `block`, each from the making of a tape to the last update made with its gradients."""
    regions: list[tuple[int, int]] = []
    starts: dict[int, set[str]] = {}
    asked: set[str] = set()  # for gradients, further down the block
    for index in reversed(range(len(block))):
        made = _tapes(block[index], asked)
        if made is not None:
            starts[index] = made
        asked |= _asked_for_gradients(block[index])
    for start, tapes in sorted(starts.items()):
        end = start + 1
        for index in range(start + 1, len(block)):
            if index in starts and tapes & _names(block[index], ast.Store):
                break
            updates = _methods(block[index]) & UPDATES and not any(start < other <= index for other in starts)
            if tapes & _names(block[index], ast.Load) or (updates and not _trains_in_loop(block[index])):
                end = index + 1
        if regions and start < regions[-1][1]:
            regions[-1] = (regions[-1][0], max(end, regions[-1][1]))
        else:
            regions.append((start, end))
    return [(start, end) for start, end in regions if not any(map(_trains_in_loop, block[start:end]))]


def region_names(region: Sequence[ast.stmt], read_elsewhere: set[str]) -> Names:
    """`read_elsewhere` are the names that other functions could read while the region runs."""
    bound: set[str] = set()
    read_first: set[str] = set(read_elsewhere)

    def follow(statement: ast.stmt) -> None:
        if isinstance(statement, ast.With):
            for item in statement.items:
                read_first.update(_names(item, ast.Load) - bound)
                bound.update(_names(item, ast.Store))
            for inner in statement.body:
                follow(inner)
            return
        augmented = {node.target for node in own_nodes(statement) if isinstance(node, ast.AugAssign)}
        used = _names(statement, ast.Load) | {node.id for node in augmented if isinstance(node, ast.Name)}
        read_first.update(used - bound)
        if isinstance(statement, ast.Assign):
            bound.update(_names(statement, ast.Store))

    for statement in region:
        follow(statement)
    stored = set().union(*(_names(statement, ast.Store) for statement in region))
    nodes = [node for statement in region for node in ast.walk(statement)]
    read = {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes} - {""} - (bound - read_first)
    read |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return Names(tuple(sorted(read)), tuple(sorted(stored & read_first)), tuple(sorted(bound - read_first)))


def free_names(scope: ast.AST) -> set[str]:
    """The names that functions defined within `scope` take from outside themselves."""
    free: set[str] = set()
    for function in ast.walk(scope):
        if function is not scope and isinstance(function, (ast.FunctionDef, ast.Lambda)):
            nodes = list(ast.walk(function))
            own = {node.arg for node in nodes if isinstance(node, ast.arg)}
            own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
            free |= {node.id for node in nodes if isinstance(node, ast.Name)} - own
            free |= {name for node in nodes if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names}
    return free


def _tapes(statement: ast.stmt, asked: set[str]) -> set[str] | None:
    """The names of the tapes that `statement` makes, or None if it makes none."""
    if isinstance(statement, ast.With):
        if not any(_is_tape(node) for node in _opened(statement)):
            return None
        return {name for item in _opened(statement) if _is_tape(item) for name in _names(item, ast.Store)}
    # `tape = tf.GradientTape()`, or `loss, tape = forward(batch)`.
    if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call):
        return _names(statement, ast.Store) & asked or None
    return None


def _asked_for_gradients(statement: ast.stmt) -> set[str]:
    calls = (node for node in own_nodes(statement) if isinstance(node, ast.Attribute) and node.attr in GRADIENTS)
    return {call.value.id for call in calls if isinstance(call.value, ast.Name)}


def _opened(statement: ast.With) -> list[ast.withitem]:
    """The items of a `with`, and of those directly within it."""
    inner = [item for child in statement.body if isinstance(child, ast.With) for item in _opened(child)]
    return statement.items + inner


def _is_tape(item: ast.withitem) -> bool:
    call = item.context_expr
    return isinstance(call, ast.Call) and getattr(call.func, "attr", getattr(call.func, "id", "")) == "GradientTape"


def _trains_in_loop(statement: ast.stmt) -> bool:
    """Whether `statement` holds a loop of whole steps, which is no part of one step."""
    loops = (node for node in own_nodes(statement) if isinstance(node, (ast.For, ast.While)))
    in_loops = [node for loop in loops for node in own_nodes(loop)]
    makes_tape = any(isinstance(node, ast.withitem) and _is_tape(node) for node in in_loops)
    return makes_tape and any(isinstance(node, ast.Attribute) and node.attr in UPDATES for node in in_loops)


def _names(node: ast.AST, context: type) -> set[str]:
    nodes = ast.walk(node) if context is ast.Load else own_nodes(node, SCOPES + COMPREHENSIONS)
    return {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, context)}


def _methods(statement: ast.stmt) -> set[str]:
    return {node.attr for node in own_nodes(statement) if isinstance(node, ast.Attribute)}
