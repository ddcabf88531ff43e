"""A Python file as it is on disk, and finding the local modules that a script imports."""

from __future__ import annotations

import ast
import io
import itertools
import re
import tokenize
import warnings
from functools import cached_property
from pathlib import Path

from tfcheck.findings import CannotCheck
from tfcheck.wording import size

LARGEST_BYTES = 2 * 2**20
# Old projects carry a copy of their framework, which is not theirs to repair.
FRAMEWORKS = ("tensorflow", "keras", "tensorlayer", "tensorlayerx")


class SourceFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self.content = file.read(LARGEST_BYTES + 1)
        if len(self.content) > LARGEST_BYTES:
            raise CannotCheck(f"{path} is larger than {size(LARGEST_BYTES)}, the most that is read as a script.")
        if path.suffix == ".ipynb":
            raise CannotCheck(f"{path} is a notebook. Export it first: jupyter nbconvert --to script")
        try:
            self.encoding, _ = tokenize.detect_encoding(iter(self.content.splitlines(keepends=True)).__next__)
            self.text = self.content.decode(self.encoding)
            self.tree = parse(self.text)
        except UnicodeDecodeError as error:
            line = self.content.count(b"\n", 0, error.start) + 1
            raise CannotCheck(f"{path}:{line}: this is not {error.encoding} text. Save the file as UTF-8.") from None
        except (SyntaxError, ValueError, LookupError) as error:
            raise CannotCheck(_unparsable(path, error)) from None
        except (RecursionError, MemoryError):
            raise CannotCheck(f"{path} is nested too deeply to be read.") from None

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *itertools.accumulate(map(len, self.lines))]

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"\w+", self.text))

    @cached_property
    def previous_statement(self) -> dict[ast.stmt, ast.stmt]:
        """In the same block."""
        blocks = (getattr(node, name, None) for node in ast.walk(self.tree) for name in ("body", "orelse", "finalbody"))
        return {
            later: earlier for block in blocks if isinstance(block, list) for earlier, later in zip(block, block[1:])
        }

    def fresh_name(self, wanted: str) -> str:
        while wanted in self.words:
            wanted += "_"
        return wanted

    def span(self, node: ast.expr | ast.stmt | ast.keyword) -> tuple[int, int]:
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno or 1, node.end_col_offset or 0)

    def segment(self, node: ast.expr | ast.stmt) -> str:
        return self.text[slice(*self.span(node))]

    def _offset(self, line: int, utf8_column: int) -> int:
        return self.line_starts[line - 1] + len(self.lines[line - 1].encode()[:utf8_column].decode(errors="ignore"))


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the script's own escape sequences
        return ast.parse(text)


def split_lines(text: str) -> list[str]:
    """With their ends. `str.splitlines` would also split at a form feed, which Python does not."""
    return io.StringIO(text, newline="").readlines()


def find_module(name: str, folder: Path) -> Path | None:
    """The file of the module or package `name` in `folder`, or its folder if it is a namespace package."""
    if name not in FRAMEWORKS:
        for path in (folder / name / "__init__.py", folder / f"{name}.py"):
            if path.is_file():
                return path
        if any((folder / name).glob("*.py")):
            return folder / name
    return None


def _unparsable(path: Path, error: Exception) -> str:
    line, text = getattr(error, "lineno", None) or 1, (getattr(error, "text", None) or "").strip()
    reason = getattr(error, "msg", str(error))
    if "encoding" in reason or "null bytes" in reason:
        return f"{path}:{line}: Python cannot read this file ({reason}). Save it as UTF-8."
    quote = f" in `{text[:100]}`" if text else ""
    return f"{path}:{line}: this is not valid Python ({reason}){quote}. Mend that line first."
