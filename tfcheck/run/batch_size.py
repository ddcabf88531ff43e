"""Finding where a script's batch size is defined, and overriding it there without editing the file."""

from __future__ import annotations

import ast
import dataclasses
import os
import re
import tokenize
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tfcheck.agent.frames import place
from tfcheck.run.options import Overrides

BATCH = re.compile(r"batch|(?:^|[-_])b(?:s|sz|size)?$", re.I)
NOT_THE_BATCH = re.compile(
    r"batches|norm|prefetch|buffer|(?:^|[-_])(?:n|num|max)_?batch|val|test|predict|batch_?(?:count|num|id|idx)", re.I
)
FLAG_MAKERS = ("add_argument", "add_option", "option", "DEFINE_integer")
SETTINGS_FILES = (".yml", ".yaml", ".json", ".toml", ".ini", ".cfg", ".conf", ".gin")
SETTING = re.compile(r"""([\w.-]+)["']?\s*[:=]\s*(\d+)\b(?!\.)""")
LARGEST_SETTINGS_BYTES = 1 << 20
# Of several places with the same number, a lower rank overrules a higher one when the script runs.
COMMAND_LINE, DEFINITION, PARAMETER_DEFAULT = range(3)


@dataclasses.dataclass(frozen=True)
class Source:
    """A number in the command line (`path` is None and `line` its index), or in a file."""

    name: str
    value: int
    rank: int
    path: str | None
    line: int
    span: tuple[int, int]  # in characters
    is_code: bool = False

    @property
    def where(self) -> str:
        return place(self.path, self.line) if self.path else self.name


def find_sources(modules: Sequence[str], overrides: Overrides) -> list[Source]:
    texts = {path: _text(path, overrides) for path in dict.fromkeys(map(os.path.realpath, modules))}
    trees = {path: ast.parse(text) for path, text in texts.items()}
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    strings = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    loaded = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load)]
    read = {_name(node) for node in loaded}
    aliases = {flag for node in nodes if any(map(_names_batch, _flags(node))) for flag in _flags(node)}
    found = list(_in_arguments(overrides.arguments, aliases))
    for path, tree in trees.items():
        lines = texts[path].split("\n")
        for name, number, rank, must_be_read in _in_code(tree):
            if name in read or not must_be_read:
                start = len(lines[number.lineno - 1].encode()[: number.col_offset].decode())
                span = (start, start + (number.end_col_offset or 0) - number.col_offset)
                found.append(Source(name, ast.literal_eval(number), rank, path, number.lineno, span, is_code=True))
    folders = [os.getcwd(), *map(os.path.dirname, texts)]
    named = [each.rpartition("=")[2] for each in (*strings, *overrides.arguments) if each.endswith(SETTINGS_FILES)]
    for path in sorted({os.path.realpath(os.path.join(folder, name)) for folder in folders for name in named}):
        found += _in_settings(path, overrides)
    return found


def narrow(sources: Sequence[Source], sizes: Collection[int]) -> list[Source]:
    """Those that can account for a batch that was seen. One alone is an answer."""
    matching = [source for source in sources if source.value in sizes]
    return [source for source in matching if source.rank == min(each.rank for each in matching)]


def overridden(overrides: Overrides, source: Source, value: int, folder: Path) -> Overrides:
    def edited(lines: list[str], index: int) -> list[str]:
        start, end = source.span
        return [*lines[:index], f"{lines[index][:start]}{value}{lines[index][end:]}", *lines[index + 1 :]]

    if source.path is None:
        return dataclasses.replace(overrides, arguments=tuple(edited(list(overrides.arguments), source.line)))
    if source.is_code:
        text = "\n".join(edited(_text(source.path, overrides).split("\n"), source.line - 1))
        return dataclasses.replace(overrides, sources={**overrides.sources, source.path: text})
    copy = folder / f"overridden-{os.path.basename(source.path)}"
    text = "\n".join(edited(_settings_text(source.path, overrides).split("\n"), source.line - 1))
    copy.write_bytes(text.encode("latin-1"))
    return dataclasses.replace(overrides, stand_ins={**overrides.stand_ins, source.path: str(copy)})


def _in_arguments(arguments: Sequence[str], aliases: set[str]) -> Iterator[Source]:
    for index, argument in enumerate(arguments):
        found = re.fullmatch(r"(?:([\w.-]+)=|(-[a-zA-Z]))?(\d+)", argument)
        name = found and (found[1] or found[2] or (arguments[index - 1] if index else ""))
        if found and name and (name in aliases or (_names_batch(name) and (found[1] or name.startswith("-")))):
            yield Source(name, int(found[3]), COMMAND_LINE, None, index, found.span(3))


def _in_code(tree: ast.AST) -> Iterator[tuple[str, ast.expr, int, bool]]:
    """Each name with its number and rank, and whether it counts only if some code reads that name."""
    for node in ast.walk(tree):
        for name, value, rank, must_be_read in _bindings(node):
            if isinstance(value, ast.Call) and _name(value.func) in ("get", "int", "getenv") and value.args:
                value = value.args[-1]  # config.get("batch_size", 16)
            if _names_batch(name) and isinstance(value, ast.Constant) and type(value.value) is int:
                yield name, value, rank, must_be_read


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr | None, int, bool]]:
    if isinstance(node, (ast.Assign, ast.AnnAssign)):
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                yield from ((_name(each), value, DEFINITION, True) for each, value in zip(target.elts, node.value.elts))
            yield _name(target), node.value, DEFINITION, True
    elif isinstance(node, ast.Dict):
        yield from ((_name(key), value, DEFINITION, False) for key, value in zip(node.keys, node.values))
    elif isinstance(node, ast.arguments):
        pairs = [*zip(reversed(node.args), reversed(node.defaults)), *zip(node.kwonlyargs, node.kw_defaults)]
        yield from ((parameter.arg, value, PARAMETER_DEFAULT, False) for parameter, value in pairs)
    elif isinstance(node, ast.Call) and _flags(node):
        default = next((each.value for each in node.keywords if each.arg == "default"), [*node.args, None][1])
        yield next(filter(_names_batch, _flags(node)), ""), default, DEFINITION, False
    elif isinstance(node, ast.Call):
        called = _name(node.func)
        if called == "batch" and node.args:
            yield called, node.args[0], DEFINITION, False
        if not NOT_THE_BATCH.search(called):
            yield from ((each.arg or "", each.value, DEFINITION, False) for each in node.keywords)


def _in_settings(path: str, overrides: Overrides) -> Iterator[Source]:
    if os.path.isfile(path) and os.path.getsize(path) <= LARGEST_SETTINGS_BYTES:
        for number, line in enumerate(_settings_text(path, overrides).split("\n"), 1):
            for found in SETTING.finditer(line.partition("#")[0]):
                if _names_batch(found[1]):
                    yield Source(found[1], int(found[2]), DEFINITION, path, number, found.span(2))


def _flags(node: ast.AST) -> list[str]:
    if not isinstance(node, ast.Call) or _name(node.func) not in FLAG_MAKERS or not node.args:
        return []
    spellings = node.args[:1] if _name(node.func) == "DEFINE_integer" else node.args
    return [_name(each) for each in (*spellings, *(each.value for each in node.keywords if each.arg == "dest"))]


def _names_batch(name: str) -> bool:
    return bool(BATCH.search(name)) and not NOT_THE_BATCH.search(name)


def _name(node: ast.AST | None) -> str:
    if isinstance(node, ast.Subscript):
        return _name(node.slice)
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else ""
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _text(path: str, overrides: Overrides) -> str:
    if path in overrides.sources:
        return overrides.sources[path].replace("\r\n", "\n")
    with tokenize.open(path) as file:
        return file.read()


def _settings_text(path: str, overrides: Overrides) -> str:
    """Latin-1 gives back every byte, whatever the file's encoding."""
    return Path(overrides.stand_ins.get(path, path)).read_bytes().decode("latin-1")
