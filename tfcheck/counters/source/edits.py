"""Changes to a file's text. Every character that an edit does not name stays as it is."""

from __future__ import annotations

import ast
import difflib
from collections.abc import Iterable
from typing import NamedTuple

from tfcheck.counters.source.files import SourceFile, split_lines


class Edit(NamedTuple):
    file: SourceFile
    span: tuple[int, int]
    text: str
    beside: ast.stmt | None = None  # if `text` is a statement, to go before or after this one


def replace(file: SourceFile, node: ast.expr, text: str) -> Edit:
    return Edit(file, file.span(node), text)


def insert_before(file: SourceFile, statement: ast.stmt, text: str) -> Edit:
    start = file.span(statement)[0]
    return Edit(file, (start, start), text, statement)


def insert_after(file: SourceFile, simple_statement: ast.stmt, text: str) -> Edit:
    end = file.span(simple_statement)[1]
    return Edit(file, (end, end), text, simple_statement)


def apply(file: SourceFile, edits: Iterable[Edit], *, keep_lines: bool = False) -> str:
    """With `keep_lines`, new statements join existing lines where they can, so that tracebacks match the file."""
    placed = [_placed(edit, keep_lines) if edit.beside else edit for edit in dict.fromkeys(edits) if edit.file is file]
    pieces, end = [], 0
    # Statements at one place keep their order, but that a `return` goes last.
    for edit in sorted(placed, key=lambda each: (each.span, each.text.split()[-2:-1] == ["return"])):
        pieces += [file.text[end : edit.span[0]], edit.text]
        end = edit.span[1]
    return "".join([*pieces, file.text[end:]])


def diff(file: SourceFile, text: str) -> str:
    lines = difflib.unified_diff(file.lines, split_lines(text), str(file.path), str(file.path), n=1)
    return "".join(line if line.endswith(("\n", "\r")) else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _placed(edit: Edit, keep_lines: bool) -> Edit:
    file, statement = edit.file, edit.beside
    assert statement
    start = file.span(statement)[0]
    indent = file.text[file.line_starts[statement.lineno - 1] : start]
    newline = file.lines[0][len(file.lines[0].rstrip("\r\n")) :] or "\n"
    separator = "; " if indent.strip() or (keep_lines and _is_simple(statement)) else newline + indent
    if edit.span[0] != start:
        return edit._replace(text=separator + edit.text)
    previous = file.previous_statement.get(statement) if keep_lines and separator != "; " else None
    if previous and _is_simple(previous):
        return _placed(insert_after(file, previous, edit.text), keep_lines)
    return edit._replace(text=edit.text + separator)


def _is_simple(statement: ast.stmt) -> bool:
    return not hasattr(statement, "body") and not hasattr(statement, "cases")
