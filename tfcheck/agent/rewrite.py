"""The calls that we add to the user's modules as they load. Line numbers stay as they are.

Each is `hooks[name](..., default)`. Where there is no agent, as in a function that was pickled or saved inside a
Lambda layer, the hook gives back its last argument and the code does what it did before.
"""

from __future__ import annotations

import ast
import re
import sys
from typing import Any

from tfcheck.agent.frames import place
from tfcheck.agent.regions import SCOPES, find_regions, free_names, own_nodes, region_names

# By no name that the script could rebind. The first form takes several microseconds less, twice in each step.
BUILTINS = "(lambda: 0).__builtins__" if sys.version_info >= (3, 10) else "__import__('builtins').__dict__"
HOOKS = {
    name: f"{BUILTINS}.get('__tfcheck__', {{}}).get({name!r}, lambda *given: given[-1])"
    for name in ("for", "while", "leave", "draw", "load", "overwrites", "begin", "keep", "has", "kept", "failed", "end")
}
JUMP = "__tfcheck_jump__"
DRAWS = {"get_next", "__next__", "next"}
LOADS = re.compile("(load|get|next|read|fetch|random|sample|generate).*(batch|data|im(a?ge?)?s|patch|samples)", re.I)
# Compilers that read bytecode accept none of our calls.
COMPILED = re.compile("jit|vectorize|numba|stencil")

WEIGHTS = re.compile(r"(?:get|all|trainable)_(?:weights|variables)'|attr='(?:weights|variables)'")

REGION = """
while True:
    try:
        {begin}({where!r}, {read!r}, None)
        KEEP
        BODY
    except:
        if not {failed}(False):
            raise
    else:
        break
    finally:
        {end}(None)
    RESET
"""
KEEP = "try:\n    {keep}({name!r}, {name})\nexcept NameError:\n    pass"
PUT_BACK = "if {has}({name!r}, False):\n    {name} = {kept}({name!r})"
WHILE = "try:\n    BODY\nfinally:\n    {leave}({where!r})"


def rewrite(tree: ast.Module, path: str) -> ast.Module:
    imported = {alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    _Scope(tree, path, uses_numba=any(name.startswith("numba") for name in imported)).rewrite()
    return ast.fix_missing_locations(tree)


class _Scope(ast.NodeTransformer):
    """Rewrites one module or function, and starts another for each function in it."""

    def __init__(self, scope: ast.Module | ast.FunctionDef, path: str, uses_numba: bool) -> None:
        self._scope, self._path, self._uses_numba = scope, path, uses_numba
        self._in_region = False
        self._free: set[str] | None = None

    def rewrite(self) -> None:
        self._scope.body = self._block(self._scope.body)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        nodes = [each for statement in node.body for each in own_nodes(statement)]
        suspends = any(isinstance(each, (ast.Yield, ast.YieldFrom)) for each in nodes)
        compiled = self._uses_numba and any(COMPILED.search(ast.dump(each)) for each in node.decorator_list)
        if not suspends and not compiled:
            _Scope(node, self._path, self._uses_numba).rewrite()
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.body = [self.visit(each) if isinstance(each, SCOPES) else each for each in node.body]
        return node

    def visit_AsyncFunctionDef(self, node: ast.AST) -> ast.AST:
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if getattr(node.func, "id", None) == "next" or getattr(node.func, "attr", None) in DRAWS:
            node.func = _call("draw", node.func)
        elif not self._in_region and LOADS.search(_function_name(node)):
            node.func = _call("load", node.func)
        return node

    def visit_With(self, node: ast.With | ast.Expr) -> ast.AST:
        """`open` empties a checkpoint before any library is asked to save."""
        parts = node.items if isinstance(node, ast.With) else [node]
        calls = [each for part in parts for each in own_nodes(part) if isinstance(each, ast.Call)]
        paths = [(call, index) for call in calls for index in _written_paths(call)]
        holds_weights = paths and WEIGHTS.search(ast.dump(node))
        self.generic_visit(node)
        for call, index in paths if holds_weights else ():
            call.args[index] = _call("overwrites", call.args[index])
        return node

    visit_Expr = visit_With

    def visit_For(self, node: ast.For) -> ast.AST:
        if self._in_region or not _calls(node):
            return self.generic_visit(node)
        targets = {each.id for each in ast.walk(node.target) if isinstance(each, ast.Name)}
        used = any(getattr(each, "id", None) in targets for statement in node.body for each in ast.walk(statement))
        source = node.iter
        while isinstance(source, ast.Call) and source.args and _function_name(source) in ("enumerate", "tqdm"):
            source = source.args[0]
        # Only a bare name can be evaluated a second time without effect.
        named = source.id if isinstance(source, ast.Name) else "None"
        self.generic_visit(node)
        node.iter = _call("for", node.iter, f"{self._where(node)!r}, {used}, {named}, ")
        return node

    def visit_While(self, node: ast.While) -> Any:
        if self._in_region or not _calls(node):
            return self.generic_visit(node)
        self.generic_visit(node)
        node.test = _call("while", node.test, f"{self._where(node)!r}, ")
        return _fill(WHILE.format(**HOOKS, where=self._where(node)), node, BODY=[node])

    def generic_visit(self, node: ast.AST) -> ast.AST:
        for field, value in ast.iter_fields(node):
            if isinstance(value, ast.AST):
                setattr(node, field, self.visit(value))
            elif isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                setattr(node, field, self._block(value))
            elif isinstance(value, list):
                value[:] = [self.visit(each) if isinstance(each, ast.AST) else each for each in value]
        return node

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        done = 0
        for start, end in [] if self._in_region else find_regions(block):
            result += self._visit_all(block[done:start]) + self._region(block[start:end])
            done = end
        return result + self._visit_all(block[done:])

    def _visit_all(self, block: list[ast.stmt]) -> list[ast.stmt]:
        visited = [self.visit(statement) for statement in block]
        return [each for result in visited for each in (result if isinstance(result, list) else [result])]

    def _region(self, region: list[ast.stmt]) -> list[ast.stmt]:
        if self._free is None:
            self._free = free_names(self._scope)
        first, names = region[0], region_names(region, self._free)
        jumps = _Jumps()
        self._in_region = True
        body = self._visit_all(region)
        self._in_region = False
        body = jumps.generic_visit(ast.Module(body=body, type_ignores=[])).body  # type: ignore[attr-defined]
        # A declaration must come before our first use of its names.
        nodes = [node for statement in body for node in own_nodes(statement)]
        if any(isinstance(node, (ast.Global, ast.Nonlocal)) for node in nodes):
            names = names._replace(carried=())
        keep = [KEEP.format(**HOOKS, name=name) for name in names.carried]
        reset = [f"{name} = None" for name in names.scratch]
        reset += [PUT_BACK.format(**HOOKS, name=name) for name in names.carried]
        text = REGION.format(**HOOKS, where=self._where(first), read=names.read)
        if jumps.kinds:
            text = f"{JUMP} = None{text}" + "".join(f"if {JUMP} == {kind!r}:\n    {kind}\n" for kind in jumps.kinds)
        return _fill(text, first, KEEP=_fill("\n".join(keep), first), BODY=body, RESET=_fill("\n".join(reset), first))

    def _where(self, node: ast.stmt) -> str:
        return place(self._path, node.lineno)


class _Jumps(ast.NodeTransformer):
    """Carries a `break` or `continue` of the user's past the loop that we put around a region."""

    def __init__(self) -> None:
        self.kinds: set[str] = set()

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (ast.Break, ast.Continue)):
            kind = type(node).__name__.lower()
            self.kinds.add(kind)
            return _fill(f"{JUMP} = {kind!r}\nbreak", node)
        if isinstance(node, (ast.For, ast.While)):
            holder = ast.Module(body=node.orelse, type_ignores=[])
            self.generic_visit(holder)
            return node
        return node if isinstance(node, SCOPES) else self.generic_visit(node)


def _fill(template: str, at: ast.AST, **blocks: list[ast.stmt]) -> list[ast.stmt]:
    """The statements of `template`, placed at `at`, with each capitalised name replaced by its block."""
    tree = ast.parse(template)
    nodes = list(ast.walk(tree))
    for node in nodes:
        ast.copy_location(node, at)
        if hasattr(node, "end_lineno"):
            node.end_lineno, node.end_col_offset = node.lineno, node.col_offset  # type: ignore[attr-defined]
    for node in nodes:
        body = getattr(node, "body", None)
        if isinstance(body, list):
            marks = [getattr(each.value, "id", "") if isinstance(each, ast.Expr) else "" for each in body]
            body[:] = [new for mark, each in zip(marks, body) for new in blocks.get(mark, [each])]
    return tree.body


def _call(hook: str, last: ast.expr, leading: str = "") -> ast.expr:
    call: Any = _fill(f"{HOOKS[hook]}({leading})", last)[0]
    call.value.args.append(last)
    return ast.copy_location(call.value, last)


def _written_paths(call: ast.Call) -> list[int]:
    """Which of its arguments may name a file that it replaces."""
    modes = [*call.args[1:2], *(each.value for each in call.keywords if each.arg == "mode")]
    # Python 3.7 keeps a string in `s`.
    mode = next((vars(each).get("value", vars(each).get("s")) for each in modes), None)
    name = _function_name(call)
    index = 0 if (name, mode) in (("open", "wb"), ("File", "w")) else {"savemat": 0, "dump": 1}.get(name)
    is_plain = not any(isinstance(each, ast.Starred) for each in call.args)
    return [index] if index is not None and index < len(call.args) and is_plain else []


def _calls(loop: ast.For | ast.While) -> bool:
    return any(isinstance(node, ast.Call) for statement in loop.body for node in ast.walk(statement))


def _function_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", getattr(call.func, "id", ""))
