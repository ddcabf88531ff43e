"""Writes a term as an expression that is valid at a given place."""

from __future__ import annotations

import ast
import itertools

from tfcheck.counters.source.edits import Edit, insert_after, insert_before
from tfcheck.counters.source.expressions import OPERATORS
from tfcheck.counters.source.lengths import Lengths
from tfcheck.counters.source.terms import Term, derive, sources
from tfcheck.counters.source.trace import Place, Trace

ARITHMETIC = {symbol: kind for kind, symbol in OPERATORS.items() if issubclass(kind, ast.operator)}
Spelled = tuple[ast.expr, list[Edit]]  # with the edits elsewhere that it needs


class Speller:
    def __init__(self, trace: Trace, lengths: Lengths) -> None:
        self._trace, self._lengths = trace, lengths
        self._attached: dict[tuple[Term, str], Term] = {}

    def spell(self, term: Term, place: Place, data: Term | None = None) -> tuple[str, list[Edit]] | None:
        """What is known only inside the function that made the data set `data` is handed out on that data set."""
        spelled = self._expression(term, place, data)
        return (ast.unparse(spelled[0]), spelled[1]) if spelled else None

    def name(self, term: Term, place: Place) -> ast.expr | None:
        candidates = itertools.chain(
            map(ast.Name, self._trace.names.get(term, ())), self._trace.spellings.get(term, ())
        )
        return next((node for node in candidates if self._value(node, place) is term), None)

    def _value(self, path: ast.expr, place: Place) -> Term | None:
        if isinstance(path, ast.Name):
            return self._trace.read((place.scope.owner_of(path.id), path.id), place.time)
        assert isinstance(path, (ast.Attribute, ast.Subscript))
        owner = self._value(path.value, place)
        key = path.attr if isinstance(path, ast.Attribute) else getattr(path.slice, "value", None)
        return self._trace.member(owner, key, place.time) if owner else None

    def _expression(self, term: Term, place: Place, data: Term | None) -> Spelled | None:
        if named := self.name(term, place):
            return named, []
        if term.op == "len" and self._trace.resized.get(term.args[0], -1) >= place.time:
            return None  # the list is still being filled
        if term.op == "len" and not self.name(term.args[0], place) and (inner := self._lengths.as_long(term.args[0])):
            return self._expression(derive("len", inner), place, data)
        if term.op == "literal" and type(term.value) is int:
            return ast.Constant(term.value), []
        if term.op == "len" or term.op in ARITHMETIC or term.op in ("min", "max", "int"):
            parts = [self._expression(each, place, data if term.op != "len" else None) for each in term.args]
            nodes = [part[0] for part in parts if part]
            is_shadowed = self._trace.read((place.scope.owner_of(term.op), term.op), place.time)
            if len(nodes) == len(parts) and not is_shadowed:
                edits = [edit for part in parts if part for edit in part[1]]
                if term.op in ARITHMETIC:
                    return ast.BinOp(nodes[0], ARITHMETIC[term.op](), nodes[1]), edits
                return ast.Call(ast.Name(term.op), nodes, []), edits
        return self._handed_out(term, place, data) if data else None

    def _handed_out(self, term: Term, place: Place, data: Term) -> Spelled | None:
        """The number of samples or the batch size, as a new attribute of the data set that a function returns."""
        attribute = "samples_per_batch" if term is self._lengths.of(data).batch else "sample_count"
        if term.op in ARITHMETIC and attribute == "sample_count":
            return None
        stages = dict.fromkeys(sources(data, through=None))
        for returned, value in [each for stage in stages for each in self._trace.returns.get(stage, ())]:
            is_tuple = isinstance(returned.node.value, ast.Tuple)
            for index, dataset in enumerate(value.args if is_tuple else [value]):
                if dataset not in stages or not self._is_always_counted(returned, index if is_tuple else None):
                    continue
                inside, holder = self._expression(term, returned, None), self.name(dataset, place)
                # An attribute has room for one value, such as the length of one list.
                if inside and holder and self._attached.setdefault((dataset, attribute), term) is term:
                    edits = _attach(returned, index if is_tuple else None, f"{attribute} = {ast.unparse(inside[0])}")
                    return (ast.Attribute(holder, attribute), edits) if edits else None
        return None

    def _is_always_counted(self, returned: Place, index: int | None) -> bool:
        """The new line runs in every call of that function, so each must return a data set of known length."""
        values = self._trace.returned[returned.node]
        lengths = [self._lengths.of(each if index is None else each.args[index]) for each in values]
        return returned.scope.node not in self._trace.cut_short and all(each.dataset and each.items for each in lengths)


def _attach(returned: Place, index: int | None, assignment: str) -> list[Edit]:
    file, statement = returned.scope.file, returned.node
    dataset = statement.value if index is None else statement.value.elts[index]
    if isinstance(dataset, ast.Name):
        return [insert_before(file, statement, f"{dataset.id}.{assignment}")]
    if index is not None:
        return []
    # `return pipeline` becomes `batches = pipeline`, the assignment, and `return batches`.
    name, start = file.fresh_name("batches"), file.span(statement)[0]
    return [
        Edit(file, (start, start + len("return")), f"{name} ="),
        insert_after(file, statement, f"{name}.{assignment}"),
        insert_after(file, statement, f"return {name}"),
    ]
