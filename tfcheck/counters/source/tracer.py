"""Walks a script as Python would run it, through its imports and calls, with each loop's body taken once."""

from __future__ import annotations

import ast
import collections
import os
from collections.abc import Callable, Sequence
from functools import partial, reduce
from pathlib import Path

from tfcheck.counters.source import syntax
from tfcheck.counters.source.calls import UNSEEN, Calls
from tfcheck.counters.source.files import SourceFile, find_module
from tfcheck.counters.source.lengths import RANGES, unwrapped
from tfcheck.counters.source.terms import ZERO, Term, derive, either, evaluate, literal, plus
from tfcheck.counters.source.trace import (
    Condition,
    Counter,
    Exit,
    Key,
    Loop,
    Place,
    Scope,
    Trace,
    conditions_in,
    loops_in,
)
from tfcheck.findings import CannotCheck

MOST_FILES = 300
Branch = tuple[Condition, Callable[[], bool]]  # walking it tells whether its end is reached


def trace_script(script: Path, argv: Sequence[str] = ()) -> Trace:
    tracer = Tracer(script, argv)
    tracer.load(SourceFile(script), "__main__")
    tracer.trace.end = len(tracer.trace.written)
    tracer.run_the_uncalled()
    return tracer.trace


class Tracer(Calls):
    def __init__(self, script: Path, argv: Sequence[str]) -> None:
        super().__init__(argv)
        self._folder = script.resolve().parent if script.is_symlink() else script.parent
        # A script in a subfolder, or in a package, also imports the packages above it.
        parents = [
            Path(os.path.normpath(self._folder.joinpath(*[".."] * level)))
            for level in range(len(self._folder.resolve().parts))
        ]
        self._root = next((each for each in parents[1:] if not (each / "__init__.py").is_file()), self._folder)
        self._modules: dict[Path, Term] = {}
        self._folders: dict[Term, Path] = {}  # of packages

    def load(self, file: SourceFile, name: str) -> Scope:
        self.trace.files.append(file)
        outer = getattr(self, "scope", None), self.context
        module = self._modules[file.path.resolve()] = self.scope = self.trace.create(Scope(file, file.tree))
        if file.path.name == "__init__.py":
            self._folders[module] = file.path.parent
        self.trace.write((module, "__name__"), literal(name))
        self.block(file.tree.body)
        self.scope, self.context = outer[0] or module, outer[1]
        return module

    def run_the_uncalled(self) -> None:
        """Callbacks, and what a notebook or a launcher calls. Callers come first: they tend to be written last."""
        instances: dict[Scope, Term] = {}
        while self.functions:
            function = self.functions.pop()
            if self.followed[function.node]:
                continue
            callee, owner = Term("function", value=function), function.owner
            if owner and owner not in instances:
                instances[owner] = Term("instance", owner)
                if initializer := self.trace.inherited(instances[owner], "__init__"):
                    self.invoke(self.bind(instances[owner], initializer), UNSEEN)
            if not self.followed[function.node]:
                self.invoke(self.bind(instances[owner], callee) if owner else callee, UNSEEN)

    def block(self, body: list[ast.stmt]) -> bool:
        """Whether its end is reached."""
        return all(self.statement(each) for each in body)

    def statement(self, node: ast.stmt) -> bool:
        if handler := getattr(self, f"do_{type(node).__name__}", None):
            return handler(node) is not False
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.term(child)
        return not isinstance(node, ast.Raise)

    def assign(self, target: ast.expr, term: Term, place: Place | None = None) -> None:
        if isinstance(target, (ast.Tuple, ast.List)):
            starred = any(isinstance(each, ast.Starred) for each in target.elts)
            for index, each in enumerate(target.elts):
                self.assign(each, Term("unknown", term) if starred else self.trace.member(term, index))
        elif isinstance(target, ast.Starred):
            self.assign(target.value, term)
        elif key := self._key(target):
            self.trace.write(key, term, place)
            if not isinstance(target, ast.Name):
                self.trace.assignments.append((place or self.place(target), self.context, key, term))

    def _key(self, target: ast.AST) -> Key | None:
        if isinstance(target, ast.Name):
            return self.scope.owner_of(target.id), target.id
        if isinstance(target, ast.Attribute):
            return self.term(target.value), target.attr
        if isinstance(target, ast.Subscript):
            owner, key = self.term(target.value), self.term(target.slice)
            if key.op == "literal":
                return owner, key.value
            self.forget(owner)
        return None

    def _name(self, name: str, term: Term) -> None:
        self.trace.write((self.scope.owner_of(name), name), term)

    def do_Assign(self, node: ast.Assign) -> None:
        place = self.place(node) if len(node.targets) == 1 else None
        term = self.term(node.value)
        for target in node.targets:
            self.assign(target, term, place)

    def do_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            place = self.place(node)
            self.assign(node.target, self.term(node.value), place)

    def do_AugAssign(self, node: ast.AugAssign) -> None:
        self.assign(node.target, self.term(ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)))

    def do_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                self.trace.resized[self.term(target.value)] = len(self.trace.written)
            elif key := self._key(target):
                self.trace.write(key, None)

    def do_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self._name(node.name, self.on_Lambda(node))

    do_AsyncFunctionDef = do_FunctionDef

    def do_ClassDef(self, node: ast.ClassDef) -> None:
        outer, made = self.scope, self.trace.create(Scope(self.scope.file, node, self.scope))
        made.bases = [base for base in map(self.term, node.bases) if isinstance(base, Scope)]
        made.local_names = frozenset(syntax.bound_names(syntax.own_nodes(node.body)))
        self.scope = made
        self.block(node.body)
        self.scope = outer
        self._name(node.name, made)

    def do_With(self, node: ast.With | ast.AsyncWith) -> bool:
        for item in node.items:
            entered = self.term(item.context_expr)
            if item.optional_vars:
                self.assign(item.optional_vars, Term("unknown", entered))
        return self.block(node.body)

    do_AsyncWith = do_With

    def do_Return(self, node: ast.Return) -> bool:
        place = self.place(node)
        value = self.term(node.value) if node.value else Term("unknown")
        self.results.append(value)
        self.trace.returned.setdefault(node, []).append(value)
        for each in value.args if isinstance(node.value, ast.Tuple) else [value]:
            self.trace.returns.setdefault(each, []).append((place, value))
        self._leave(node, [loop for loop in loops_in(self.context) if loop.place.scope is self.scope])
        return False

    def do_Break(self, node: ast.Break | ast.Continue) -> bool:
        self._leave(node, loops_in(self.context)[-1:])
        return False

    do_Continue = do_Break

    def _leave(self, node: ast.stmt, loops: list[Loop]) -> None:
        for loop in loops:
            loop.exits.append(Exit(node, conditions_in(self.context[len(loop.context) :])))

    def do_If(self, node: ast.If) -> bool:
        condition = self.condition(node.test)
        opposite = condition._replace(test=derive("not", condition.test))
        # Only this test is taken for settled: a constant that picks a mode is there to be edited.
        if "__name__" in syntax.names_in(node.test) and (decided := evaluate(condition.test)) is not None:
            return self.block(node.body if decided else node.orelse)
        return self._branches((condition, lambda: self.block(node.body)), (opposite, lambda: self.block(node.orelse)))

    def do_Try(self, node: ast.Try) -> bool:
        bodies = [node.body + node.orelse, *(handler.body for handler in node.handlers)]
        # The fallback for a failed import is seldom taken, and would hide what the import gave.
        imports = all(isinstance(each, (ast.Import, ast.ImportFrom)) for each in node.body)
        return self._any_of(node, bodies[:1] if imports else bodies) & self.block(node.finalbody)

    do_TryStar = do_Try

    def do_Match(self, node: ast.stmt) -> bool:
        return self._any_of(node, [[], *(case.body for case in getattr(node, "cases", ()))])

    def _any_of(self, node: ast.stmt, bodies: list[list[ast.stmt]]) -> bool:
        return self._branches(
            *((Condition(Term("unknown"), self.place(node)), partial(self.block, body)) for body in bodies)
        )

    def _branches(self, *branches: Branch) -> bool:
        """Walk each from the same state. Afterwards a variable holds what any that reached its end left in it."""
        trace, outer = self.trace, self.context
        start = len(trace.written)
        outcomes: list[dict[Key, Term | None]] = []
        for condition, walk in branches:
            self.context, begun = (*outer, condition), len(trace.written)
            reached = walk()
            changes = {key: trace.read(key) for key in trace.written[begun:] if self._outlives(key, start)}
            for key in changes:
                trace.write(key, *trace.entry(key, start))
            outcomes += [changes] * reached
        self.context = outer
        for key in {key: None for changes in outcomes for key in changes}:
            values = [changes[key] if key in changes else trace.read(key) for changes in outcomes]
            trace.write(key, reduce(either, (each or Term("unknown") for each in values)))
        return bool(outcomes)

    def _outlives(self, key: Key, start: int) -> bool:
        """What was made within a branch keeps its members: only that branch can have handed it on."""
        return self.trace.born.get(key[0], -1) < start

    def do_While(self, node: ast.While) -> None:
        loop = self._enter(node, None)
        loop.test = test = self.condition(node.test).test
        if test.op in ("<", "<=") and test.args[0].op == "counter" and test.args[0].value.loop is loop:
            loop.counter = test.args[0]
            loop.counter.value = loop.counter.value._replace(stop=plus(test.args[1], test.op == "<="))
        self._repeat(loop, len(self.trace.written))

    def do_For(self, node: ast.For | ast.AsyncFor) -> None:
        loop = self._enter(node, self.term(node.iter))
        start = len(self.trace.written)
        self.assign(node.target, self._passed(loop, loop.over or loop.element))
        self._repeat(loop, start)

    do_AsyncFor = do_For

    def _passed(self, loop: Loop, over: Term) -> Term:
        """What the loop's target gets."""
        over = unwrapped(over)
        if over.op != "call":
            return loop.element
        call = over.value
        if call.name == "enumerate":
            inner = call.receiver or call.argument(0, "iterable") or loop.element
            first = call.argument(0 if call.receiver else 1, "start") or ZERO
            return Term("sequence", Term("counter", value=Counter(loop, first)), self._passed(loop, inner))
        if call.name in RANGES and call.args and ".data." not in call.dotted_name:
            if len(call.args) <= 2:
                loop.counter = Term("counter", value=Counter(loop, [ZERO, *call.args][-2], call.args[-1]))
                return loop.counter
            if evaluate(call.args[0], defaults=False) == 0:
                loop.stride = call.args[2]
        return loop.element

    def _enter(self, node: ast.For | ast.AsyncFor | ast.While, over: Term | None) -> Loop:
        """Make a loop, and forget the values of what its body changes, but for the counters that it keeps by hand."""
        loop = Loop(self.place(node), self.context, over)
        self.trace.loops.append(loop)
        targets = [each for each in syntax.own_nodes(node.body) if isinstance(getattr(each, "ctx", None), ast.Store)]
        bindings = collections.Counter(syntax.bound_names(targets))
        counted = {name for name in map(syntax.incremented, node.body) if name and bindings[name] == 1}
        for key in filter(None, map(self._key, filter(syntax.is_path, targets))):
            if before := self.trace.read(key):
                # One that outlives this call may not start from the same value in the next.
                by_hand = key[1] in counted and key[0] is self.scope
                self.trace.write(
                    key,
                    Term("counter", value=Counter(loop, before)) if by_hand else Term("unknown", before),
                )
        return loop

    def _repeat(self, loop: Loop, start: int) -> None:
        self.context = (*loop.context, loop)
        for statement in loop.place.node.body:
            loop.times.append(len(self.trace.written))
            if not self.statement(statement):
                break
        self.context = loop.context
        for key in dict.fromkeys(self.trace.written[start:]):
            if self._outlives(key, start):
                self.trace.write(key, either(self.trace.read(key) or loop.element, Term("unknown")))
        self._any_of(loop.place.node, [[], loop.place.node.orelse])

    def do_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            first, module = alias.name.partition(".")[0], self._import(alias.name)
            self._name(alias.asname or first, module if alias.asname else self._import(first))

    def do_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._import(node.module or "", node.level)
        for alias in node.names:
            if alias.name != "*":
                self._name(alias.asname or alias.name, self._member(module, alias.name))
            elif module.op == "external":
                self.scope.star_imports.append(module.value)
            else:
                for name, term in self.members_of(module).items():
                    if not name.startswith("_"):
                        self._name(name, term)

    def _import(self, dotted_name: str, level: int = 0) -> Term:
        names = dotted_name.split(".") if dotted_name else []
        if level:
            folder = self.scope.file.path.parent.joinpath(*[".."] * (level - 1))
            module = self._local(folder / "__init__.py" if (folder / "__init__.py").is_file() else folder)
        else:
            first = names.pop(0)
            above = find_module(first, self._root)
            path = find_module(first, self._folder) or (above if above and above.name == "__init__.py" else None)
            module = self._local(path) if path else self.external(first)
        for name in names:
            module = self._member(module, name)
        return module

    def _member(self, module: Term, name: str) -> Term:
        folder = self._folders.get(module)
        if folder and not self.trace.read((module, name)) and (path := find_module(name, folder)):
            self.trace.write((module, name), self._local(path))
        return self.trace.member(module, name)

    def _local(self, path: Path) -> Term:
        resolved = path.resolve()
        if resolved not in self._modules:
            self._modules[resolved] = Term("unknown")
            if path.is_dir():
                self._folders[self._modules[resolved]] = path
            elif len(self.trace.files) >= MOST_FILES:
                self.trace.unread.append(f"{path}: only {MOST_FILES} files are read.")
            else:
                try:
                    self.load(SourceFile(Path(os.path.normpath(path))), path.stem)
                except (CannotCheck, OSError) as error:
                    self.trace.unread.append(str(error))
        return self._modules[resolved]
