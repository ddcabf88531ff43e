"""What a walk through a script leaves behind: its variables over time, and its loops, calls and printed texts."""

from __future__ import annotations

import ast
import bisect
from typing import Any, NamedTuple, TypeVar, Union

from tfcheck.counters.source.files import SourceFile
from tfcheck.counters.source.terms import ZERO, Term, derive

Definition = Union[ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda]
Made = TypeVar("Made", bound=Term)
Key = tuple[Term, Any]  # a scope and a variable's name, or an object and an attribute or key


class Scope(Term):
    """A module, a class, or one call of a function."""

    def __init__(self, file: SourceFile, node: ast.AST, parent: Scope | None = None) -> None:
        super().__init__("scope")
        self.file, self.node, self.parent = file, node, parent
        self.local_names: frozenset[str] = frozenset()
        self.global_names: frozenset[str] = frozenset()
        self.arguments: dict[str, Place] = {}  # what the caller wrote for each parameter
        self.bases: list[Term] = []
        self.star_imports: list[str] = []  # of modules that are not local

    @property
    def module(self) -> Scope:
        return self.parent.module if self.parent else self

    def owner_of(self, name: str) -> Scope:
        if name in self.global_names:
            return self.module
        return self if name in self.local_names or not self.parent else self.parent.owner_of(name)


class Place(NamedTuple):
    """A piece of source, as one call met it at one moment."""

    scope: Scope
    node: Any
    time: int

    @property
    def where(self) -> str:
        return f"{self.scope.file.path}:{self.node.lineno}"

    @property
    def quote(self) -> str:
        return self.scope.file.lines[self.node.lineno - 1].strip()[:200]


class Condition(NamedTuple):
    test: Term  # true where the code runs
    place: Place


class Loop:
    def __init__(self, place: Place, context: Context, over: Term | None) -> None:
        self.place, self.context = place, context
        self.over = over  # None for `while`
        self.test: Term | None = None  # of `while`
        self.element = Term("element", value=self)
        self.counter: Term | None = None  # that decides when it ends
        self.index = Term("counter", value=Counter(self, ZERO))
        self.stride: Term | None = None  # of `range(0, n, stride)`
        self.exits: list[Exit] = []
        self.times: list[int] = []  # when each statement of its body began


Context = tuple[Union[Loop, Condition], ...]  # what encloses a statement, in its callers too, outermost first


class Exit(NamedTuple):
    """A `break`, `continue` or `return`."""

    node: ast.stmt
    conditions: tuple[Condition, ...]


class Counter(NamedTuple):
    """A value that goes up by one with each pass of a loop."""

    loop: Loop
    first: Term
    stop: Term | None = None  # known if the loop is over a range, or runs while the counter is below something


class Call(NamedTuple):
    """Of something that is not defined in the script or its local modules."""

    place: Place
    context: Context
    callee: Term
    args: list[Term]
    keywords: dict[str, Term]

    @property
    def name(self) -> str:
        """The last part: "batch" for `dataset.batch(8)`."""
        return str(self.callee.value).rpartition(".")[2] if self.callee.op in ("external", "member") else ""

    @property
    def dotted_name(self) -> str:
        """With imports resolved: "numpy.zeros" for `np.zeros(3)`. Empty for a method."""
        return self.callee.value if self.callee.op == "external" else ""

    @property
    def receiver(self) -> Term | None:
        return self.callee.args[0] if self.callee.op == "member" else None

    @property
    def inputs(self) -> list[Term]:
        return [*self.args, *self.keywords.values()]

    def argument(self, position: int, keyword: str) -> Term | None:
        return self.args[position] if position < len(self.args) else self.keywords.get(keyword)

    def argument_node(self, position: int, keyword: str) -> Any:
        node = self.place.node
        named = (each.value for each in node.keywords if each.arg == keyword)
        return node.args[position] if position < len(node.args) else next(named, node)


class Field(NamedTuple):
    """A value inside a text."""

    term: Term
    place: Place
    template: Place | None = None  # the string literal that holds its placeholder
    ordinal: int = 0  # of the placeholder in that literal
    spec: str = ""  # such as "4d"
    is_bare: bool = False  # alone after `%`, where a sum needs brackets


class Display(NamedTuple):
    parts: list[str | Field]
    context: Context


class Function(NamedTuple):
    node: Definition
    closure: Scope
    defaults: dict[str, Term]
    owner: Scope | None  # its class


class Trace:
    def __init__(self) -> None:
        self.files: list[SourceFile] = []
        self.unread: list[str] = []  # why a local module was not read
        self.loops: list[Loop] = []
        self.calls: list[Call] = []
        self.conditions: dict[tuple[Scope, ast.expr | None], Condition] = {}
        self.returns: dict[Term, list[tuple[Place, Term]]] = {}  # by the value, and by each member of a tuple
        self.returned: dict[ast.Return, list[Term]] = {}
        self.assignments: list[tuple[Place, Context, Key, Term]] = []  # to attributes and keys
        self.formulas: dict[Term, Place] = {}  # where each was first computed
        self.spellings: dict[Term, list[ast.expr]] = {}  # such as config.TRAIN.batch_size
        self.resized: dict[Term, int] = {}  # lists that grow or shrink, and when they last did
        self.cut_short: set[ast.AST] = set()  # functions with calls that were not followed
        self.members: dict[Term, dict[Any, None]] = {}
        self.born: dict[Term, int] = {}  # of scopes and objects
        self.names: dict[Term, dict[str, None]] = {}  # of the variables that ever hold each
        self.end = 0  # when the script itself ends; later come the functions that it never calls
        self.written: list[Key] = []  # its length is the clock
        self._history: dict[Key, tuple[list[int], list[Term | None], list[Place | None]]] = {}

    def create(self, made: Made) -> Made:
        self.born[made] = len(self.written)
        self.written.append((made, None))
        return made

    def write(self, key: Key, term: Term | None, place: Place | None = None) -> None:
        times, terms, places = self._history.setdefault(key, ([], [], []))
        times.append(len(self.written))
        terms.append(term)
        places.append(place)
        self.written.append(key)
        if term and isinstance(key[0], Scope):
            self.names.setdefault(term, {})[key[1]] = None
        self.members.setdefault(key[0], {})[key[1]] = None

    def read(self, key: Key, time: int | None = None) -> Term | None:
        return self.entry(key, time)[0]

    def entry(self, key: Key, time: int | None = None) -> tuple[Term | None, Place | None]:
        """The value just before `time`, and the plain assignment that gave it, if one did."""
        times, terms, places = self._history.get(key, ((), (), ()))
        index = len(times) if time is None else bisect.bisect_left(times, time)
        return (terms[index - 1], places[index - 1]) if index else (None, None)

    def times_written(self, key: Key) -> int:
        return len(self._history[key][0])

    def member(self, owner: Term, name: Any, time: int | None = None) -> Term:
        """An attribute or a key: config objects answer to both."""
        if found := self.read((owner, name), time) or self.inherited(owner, name, time):
            return found
        if owner.op == "external" and isinstance(name, str):
            return owner.derived.setdefault((name,), Term("external", value=f"{owner.value}.{name}"))
        if owner.op == "sequence" and isinstance(name, int) and -len(owner.args) <= name < len(owner.args):
            return owner.args[name]
        if name == 0 and owner.op == "member" and owner.value == "shape":
            return derive("len", owner.args[0])
        if name == 0 and owner.op == "call" and owner.value.name == "shape" and owner.value.args:
            return derive("len", owner.value.args[0])
        return derive("member", owner, value=name)

    def inherited(self, owner: Term, name: Any, time: int | None = None) -> Term | None:
        classes = owner.args if owner.op == "instance" else owner.bases if isinstance(owner, Scope) else ()
        found = (self.read((each, name), time) or self.inherited(each, name, time) for each in classes)
        return next(filter(None, found), None)


def loops_in(context: Context) -> list[Loop]:
    return [each for each in context if isinstance(each, Loop)]


def conditions_in(context: Context) -> tuple[Condition, ...]:
    return tuple(each for each in context if isinstance(each, Condition))
