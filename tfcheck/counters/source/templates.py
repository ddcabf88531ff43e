"""The placeholders of `%`, `format` and f-strings: which value each shows, and where it stands in the source."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tfcheck.counters.source.edits import Edit
from tfcheck.counters.source.terms import Term
from tfcheck.counters.source.trace import Field, Place

PERCENT = re.compile(r"%%|%(?:\((?P<key>\w+)\))?(?P<spec>[-#0 +]*\d*(?:\.\d+)?[diouxXeEfFgGcrsa])")
BRACES = re.compile(r"\{\{|\}\}|\{(?P<key>[^{}!:]*)(?P<conversion>![rsa])?(?::(?P<spec>(?:[^{}]|\{[^{}]*\})*))?\}")


class Placeholder(NamedTuple):
    start: int  # in the file
    match: re.Match[str]

    def span(self, group: str | int = 0) -> tuple[int, int]:
        return self.start + self.match.start(group), self.start + self.match.end(group)


def fill(
    template: Term, place: Place, pattern: re.Pattern[str], values: Mapping[int | str, Field]
) -> list[str | Field]:
    """The parts of the text, for a string literal `template` that stands at `place`."""
    parts: list[str | Field] = []
    end = position = 0
    for ordinal, match in enumerate(_placeholders(pattern, template.value)):
        key = match["key"]
        field = values.get(position if not key else int(key[:9]) if key.isdecimal() else key)
        parts += [template.value[end : match.start()]]
        parts += [field._replace(template=place, ordinal=ordinal, spec=match["spec"] or "") if field else "?"]
        end, position = match.end(), position + 1
    return [*parts, template.value[end:]]


def locate(field: Field) -> Placeholder | None:
    """Its placeholder in the source; None if that is written in a way that hides it."""
    if field.template is None:
        return None
    file, node = field.template.scope.file, field.template.node
    source = file.segment(node)
    if isinstance(node, ast.JoinedStr):
        wanted = ast.dump(field.place.node)
        twins = [
            each.value
            for each in node.values
            if isinstance(each, ast.FormattedValue) and ast.dump(each.value) == wanted
        ]
        matches = [each for each in _placeholders(BRACES, source) if _dump(each["key"]) == wanted]
        if len(matches) != len(twins) or field.place.node not in twins:
            return None
        return Placeholder(file.span(node)[0], matches[twins.index(field.place.node)])
    for pattern in (PERCENT, BRACES):
        matches, parsed = list(_placeholders(pattern, source)), list(_placeholders(pattern, node.value))
        is_plain = [each[0] for each in matches] == [each[0] for each in parsed]
        if is_plain and field.ordinal < len(matches) and (matches[field.ordinal]["spec"] or "") == field.spec:
            return Placeholder(file.span(node)[0], matches[field.ordinal])
    return None


def accepts_text(field: Field) -> bool:
    """Whether its placeholder can show "?"."""
    return re.fullmatch(r"(.?[<>^]|-)?([1-9]\d*)?[sr]?", field.spec) is not None


def to_accept_text(field: Field) -> Edit | None:
    """Gives its placeholder a spec of the same width that suits a number and "?" alike."""
    placeholder = locate(field)
    if placeholder is None or field.template is None:
        return None
    digits = re.search(r"[1-9]\d*", field.spec.partition(".")[0])
    width = digits[0] if digits else ""
    file, (start, end) = field.template.scope.file, placeholder.span("spec")
    if placeholder.match.re is PERCENT:
        return Edit(file, (start, end), f"{width}s")
    return Edit(file, (start, end), f">{width}") if width else Edit(file, (start - 1, end), "")


def _placeholders(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    return (match for match in pattern.finditer(text) if match[0] not in ("%%", "{{", "}}"))


def is_where_it_says(place: Place) -> bool:
    """Before Python 3.12 the position of a node inside an f-string can be wrong."""
    lines = place.scope.file.lines
    is_within = place.node.end_lineno <= len(lines)
    return is_within and _dump(f"({place.scope.file.segment(place.node)})") == ast.dump(place.node)


def _dump(expression: str) -> str | None:
    try:
        return ast.dump(ast.parse(expression.strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        return None
