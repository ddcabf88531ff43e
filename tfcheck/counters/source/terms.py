"""Values as far as they are known without running the script: where each came from, and how it was computed."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

FORMULAS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt,
    ">=": operator.ge, "not": operator.not_, "negative": operator.neg, "int": int, "float": float, "round": round,
    "ceil": math.ceil, "floor": math.floor, "sqrt": math.sqrt, "min": min, "max": max,
}  # fmt: skip
ARITHMETIC = frozenset([*FORMULAS, "and", "or", "either"])
LARGEST = 10**18


class Term:
    """Two terms are one object when they have the same origin, so two settings that are both 100 stay apart.

    `op` is one of ARITHMETIC or "len", over `args`; or it says what `value` holds:
    "literal" (a constant), "option" (the flags; args holds its default), "external" (a dotted name),
    "member" (an attribute or key of args[0]), "call" (a Call), "counter" (a Counter), "element" (a Loop),
    "text" (a Display), "function" (a Function), "generator" (its yields); or it is "sequence", "comprehension",
    "lazy", "slice", "bound", "object", "instance", "scope" or "unknown".
    """

    __slots__ = ("args", "derived", "op", "value")

    def __init__(self, op: str, *args: Term, value: Any = None) -> None:
        self.op, self.args, self.value = op, args, value
        self.derived: dict[tuple[Any, ...], Term] = {}


def literal(value: Any) -> Term:
    return Term("literal", value=value)


ZERO, ONE = literal(0), literal(1)


def derive(op: str, first: Term, *others: Term, value: Any = None) -> Term:
    """The same formula over the same terms is the same term."""
    if first in (ZERO, ONE):  # these outlive the script, so they remember nothing of it
        return Term(op, first, *others, value=value)
    key = (op, value, *others)
    if key not in first.derived:
        first.derived[key] = Term(op, first, *others, value=value)
    return first.derived[key]


def either(first: Term, second: Term) -> Term:
    return first if first is second else derive("either", first, second)


def plus(term: Term, amount: int) -> Term:
    for _ in range(abs(amount)):
        term = derive("+" if amount > 0 else "-", term, ONE)
    return term


def without_ones(term: Term) -> tuple[Term, int]:
    """`n + 1` is (n, 1), and `n` is (n, 0)."""
    offset = 0
    while term.op in ("+", "-"):
        left, right = term.args
        if right.op == "literal" and right.value == 1:
            term, offset = left, offset + (1 if term.op == "+" else -1)
        elif term.op == "+" and left.op == "literal" and left.value == 1:
            term, offset = right, offset + 1
        else:
            break
    return term, offset


def sources(*terms: Term, through: Container[str] | None = ARITHMETIC) -> Iterator[Term]:
    """The terms, and those that they are computed from by the ops `through`; by any, if that is None."""
    seen, waiting = set(terms), list(terms)
    while waiting:
        term = waiting.pop()
        yield term
        if through is None or term.op in through:
            new = [each for each in term.args if each not in seen]
            seen.update(new)
            waiting += new


def evaluate(term: Term, assumed: Mapping[Term, Any] | None = None, *, defaults: bool = True) -> Any:
    """The number, string or truth value; None if unknown. With `defaults`, command-line options have theirs."""
    known = dict(assumed or {})

    def value_of(term: Term) -> Any:
        if term not in known:
            known[term] = compute(term)
        return known[term]

    def compute(term: Term) -> Any:
        if term.op == "literal":
            return term.value
        if term.op == "option":
            return value_of(term.args[0]) if defaults else None
        return _apply(term.op, [value_of(each) for each in term.args]) if term.op in ARITHMETIC else None

    return value_of(term)


def whole_number(term: Term | None, assumed: Mapping[Term, Any] | None = None) -> int | None:
    value = evaluate(term, assumed) if term else None
    return int(value) if isinstance(value, (int, float)) and abs(value) < LARGEST and value == int(value) else None


def _apply(op: str, values: list[Any]) -> Any:
    if op == "either":
        return values[0] if values[0] == values[1] else None
    if op in ("and", "or"):
        # One known side can decide the truth; the value itself is known only when the sides before it are.
        for index, value in enumerate(values):
            if value is not None and bool(value) == (op == "or"):
                return value if None not in values[:index] else bool(value)
        return None if None in values else values[-1]
    if None in values or (op not in ("==", "!=", "not") and not all(_is_number(each) for each in values)):
        return None
    try:
        return FORMULAS[op](*values)
    except (ArithmeticError, ValueError, TypeError):
        return None


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and abs(value) < LARGEST
