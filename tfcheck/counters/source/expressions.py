"""Turns expressions into terms. Nothing of the script is run."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from tfcheck.counters.source import syntax, templates
from tfcheck.counters.source.terms import Term, derive, either, literal
from tfcheck.counters.source.trace import Condition, Context, Display, Field, Function, Place, Scope, Trace

OPERATORS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Eq: "==",
    ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Not: "not", ast.USub: "negative",
    ast.And: "and", ast.Or: "or",
}  # fmt: skip
MOST_PARTS = 200  # of one text


class Expressions(ABC):
    scope: Scope

    def __init__(self) -> None:
        self.trace = Trace()
        self.context: Context = ()
        self.functions: list[Function] = []
        self.yields: list[tuple[Context, Term | None]] = []  # the term is what `yield from` draws on
        self._literals: dict[ast.AST, Term] = {}
        self._builtins: dict[str, Term] = {}

    @abstractmethod
    def on_Call(self, node: ast.Call) -> Term: ...

    @abstractmethod
    def assign(self, target: ast.expr, term: Term, place: Place | None = None) -> None: ...

    @abstractmethod
    def bind(self, owner: Term, found: Term) -> Term: ...

    def term(self, node: ast.expr) -> Term:
        if handler := getattr(self, f"on_{type(node).__name__}", None):
            return handler(node)
        return Term("unknown", *(self.term(each) for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)))

    def place(self, node: ast.AST) -> Place:
        return Place(self.scope, node, len(self.trace.written))

    def condition(self, node: ast.expr) -> Condition:
        condition = Condition(self.term(node), self.place(node))
        self.trace.conditions[self.scope, node] = condition
        return condition

    def on_Constant(self, node: ast.Constant) -> Term:
        if node not in self._literals:
            self._literals[node] = literal(node.value)
            self.trace.formulas[self._literals[node]] = self.place(node)
        return self._literals[node]

    def on_Name(self, node: ast.Name) -> Term:
        owner = self.scope.owner_of(node.id)
        if found := self.trace.read((owner, node.id)):
            return found
        if isinstance(owner.node, ast.ClassDef) and (found := self.trace.read((owner.module, node.id))):
            return found
        # A capital marks a name that a star import brought, rather than a builtin.
        name = (
            "|".join([*owner.star_imports, f".{node.id}"]) if owner.star_imports and node.id[0].isupper() else node.id
        )
        return self._builtins.setdefault(name, Term("external", value=name))

    def on_Attribute(self, node: ast.Attribute) -> Term:
        owner = self.term(node.value)
        return self._spelled(node, self.bind(owner, self.trace.member(owner, node.attr)))

    def on_Subscript(self, node: ast.Subscript) -> Term:
        owner, key = self.term(node.value), self.term(node.slice)
        if key.op == "literal":
            return self._spelled(node, self.trace.member(owner, key.value))
        if isinstance(node.slice, ast.Slice):
            return Term("slice", owner, key, value=key.args[0] if node.slice.upper and len(key.args) == 1 else None)
        return derive("unknown", owner, key)

    def _spelled(self, node: ast.expr, term: Term) -> Term:
        if term.op != "external" and syntax.is_path(node):
            self.trace.spellings.setdefault(term, []).append(node)
        return term

    def on_Tuple(self, node: ast.Tuple | ast.List) -> Term:
        starred = any(isinstance(each, ast.Starred) for each in node.elts)
        kind = tuple if isinstance(node, ast.Tuple) and not starred else None
        return Term("comprehension" if starred else "sequence", *map(self.term, node.elts), value=kind)

    on_List = on_Tuple

    def on_Dict(self, node: ast.Dict) -> Term:
        members: dict[Any, Term] = {}
        for key, value in zip(node.keys, map(self.term, node.values)):
            if key is None:
                members = self.members_of(value)  # which may replace any before it
            elif isinstance(key, ast.Constant):
                members[key.value] = value
        return self.new_object(members)

    def new_object(self, members: Mapping[Any, Term]) -> Term:
        made = self.trace.create(Term("object", *members.values()))
        for name, value in members.items():
            self.trace.write((made, name), value)
        return made

    def members_of(self, owner: Term) -> dict[Any, Term]:
        return {name: self.trace.member(owner, name) for name in self.trace.members.get(owner, ())}

    def on_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> Term:
        """Its value says whether it has one item for each of args[0]."""
        outer, self.scope = self.scope, self.trace.create(Scope(self.scope.file, node, self.scope))
        self.scope.local_names = frozenset(
            syntax.bound_names(syntax.own_nodes(each.target for each in node.generators))
        )
        over = []
        for generator in node.generators:
            over.append(self.term(generator.iter))
            self.assign(generator.target, Term("unknown"))
            over += [Term("unknown", self.condition(each).test) for each in generator.ifs]
        for each in (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,):
            self.term(each)
        self.scope = outer
        op = {ast.ListComp: "comprehension", ast.GeneratorExp: "lazy"}.get(type(node), "unknown")
        return Term(op, *over, value=len(over) == 1)

    on_SetComp = on_DictComp = on_GeneratorExp = on_ListComp

    def on_BinOp(self, node: ast.BinOp) -> Term:
        left = self.term(node.left)
        if isinstance(node.op, ast.Mod) and is_template(left):
            if isinstance(node.right, ast.Dict):
                named = zip(node.right.keys, map(self.field, node.right.values))
                return self.filled(left, templates.PERCENT, {getattr(key, "value", ""): each for key, each in named})
            if isinstance(node.right, ast.Tuple):
                return self.filled(left, templates.PERCENT, positional(list(map(self.field, node.right.elts))))
            return self.filled(left, templates.PERCENT, {0: self.field(node.right)._replace(is_bare=True)})
        right = self.term(node.right)
        if isinstance(node.op, ast.Add) and any(each.op == "text" or is_template(each) for each in (left, right)):
            return self.text(self.parts(left, node.left) + self.parts(right, node.right))
        if isinstance(node.op, ast.FloorDiv) and left.op == "element" and left.value.stride is right:
            return left.value.index
        return self.formula(node, node.op, left, right)

    def on_UnaryOp(self, node: ast.UnaryOp) -> Term:
        return self.formula(node, node.op, self.term(node.operand))

    def on_BoolOp(self, node: ast.BoolOp) -> Term:
        return self.formula(node, node.op, *map(self.term, node.values))

    def on_Compare(self, node: ast.Compare) -> Term:
        sides = [self.term(each) for each in (node.left, *node.comparators)]
        tests = [self.formula(node, op, *pair) for op, pair in zip(node.ops, zip(sides, sides[1:]))]
        return derive("and", *tests) if len(tests) > 1 else tests[0]

    def formula(self, node: ast.AST, operator: ast.AST, *operands: Term) -> Term:
        known = OPERATORS.get(type(operator))
        term = derive(known, *operands) if known else Term("unknown", *operands)
        self.trace.formulas.setdefault(term, self.place(node))
        return term

    def on_IfExp(self, node: ast.IfExp) -> Term:
        self.condition(node.test)
        return either(self.term(node.body), self.term(node.orelse))

    def on_NamedExpr(self, node: ast.NamedExpr) -> Term:
        term = self.term(node.value)
        self.assign(node.target, term)
        return term

    def on_Yield(self, node: ast.Yield | ast.YieldFrom) -> Term:
        value = self.term(node.value) if node.value else None
        self.yields.append((self.context, value if isinstance(node, ast.YieldFrom) else None))
        return Term("unknown")

    on_YieldFrom = on_Yield

    def on_Lambda(self, node: ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef) -> Term:
        arguments = node.args
        given = [*arguments.posonlyargs, *arguments.args][::-1]
        pairs = [*zip(given, arguments.defaults[::-1]), *zip(arguments.kwonlyargs, arguments.kw_defaults)]
        defaults = {each.arg: self.term(default) for each, default in pairs if default}
        owner = self.scope if isinstance(self.scope.node, ast.ClassDef) else None
        function = Function(node, owner.parent if owner and owner.parent else self.scope, defaults, owner)
        self.functions.append(function)
        return Term("function", value=function)

    def on_JoinedStr(self, node: ast.JoinedStr) -> Term:
        parts: list[str | Field] = []
        for each in node.values:
            if isinstance(each, ast.FormattedValue):
                spec = "".join(str(getattr(part, "value", "?")) for part in getattr(each.format_spec, "values", ()))
                parts.append(self.field(each.value)._replace(template=self.place(node), spec=spec))
            elif isinstance(each, ast.Constant):
                parts.append(str(each.value))
        return self.text(parts)

    def field(self, node: ast.expr) -> Field:
        return Field(self.term(node), self.place(node))

    def parts(self, term: Term, node: ast.expr) -> list[str | Field]:
        return [term.value] if is_template(term) else [Field(term, self.place(node))]

    def filled(self, template: Term, pattern: Any, values: Mapping[int | str, Field]) -> Term:
        place = self.trace.formulas.get(template)
        return self.text(templates.fill(template, place, pattern, values)) if place else Term("unknown")

    def text(self, parts: list[str | Field]) -> Term:
        """Texts within it are spread out, and stay known as its args."""
        spread: list[str | Field] = []
        for part in parts:
            spread += part.term.value.parts if isinstance(part, Field) and part.term.op == "text" else [part]
        inside = (part.term for part in parts if isinstance(part, Field))
        return Term("text", *inside, value=Display(spread[:MOST_PARTS], self.context))


def is_template(term: Term) -> bool:
    return term.op == "literal" and isinstance(term.value, str)


def positional(fields: list[Field]) -> dict[int | str, Field]:
    """By position, up to the first `*values`, after which positions are unknown."""
    starred = [index for index, each in enumerate(fields) if isinstance(each.place.node, ast.Starred)]
    return dict(enumerate(fields[: min(starred, default=len(fields))]))
