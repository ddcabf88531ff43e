"""The import hook: it rewrites the user's modules in memory, and tells when a framework has been imported."""

from __future__ import annotations

import ast
import linecache
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any, Callable, Collection, Sequence

from tfcheck.agent.frames import is_users
from tfcheck.agent.hooks import Guard
from tfcheck.agent.rewrite import rewrite


class Sources:
    """Compiles the user's files. `replaced` holds text that stands in for a file: a repair, or a smaller batch."""

    def __init__(self, replaced: dict[str, str], guard: Guard, loading: Callable[[str], None]) -> None:
        self._replaced = {os.path.realpath(path): text for path, text in replaced.items()}
        self._guard, self._loading = guard, loading

    def compile(self, path: str) -> CodeType:
        self._loading(os.path.abspath(path))
        source: str | bytes | None = self._replaced.get(os.path.realpath(path))
        if isinstance(source, str):
            # Tracebacks and AutoGraph read from this cache, which never refreshes an entry that has no time.
            linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
        else:
            with open(path, "rb") as file:
                source = file.read()
        tree = compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        rewritten = self._guard(f"loops and eager steps in {path}", _compile_rewritten, tree, path)
        return rewritten or compile(source, path, "exec", dont_inherit=True)


def _compile_rewritten(tree: ast.Module, path: str) -> CodeType | None:
    try:
        return compile(rewrite(tree, path), path, "exec", dont_inherit=True)
    except SyntaxError:
        return None  # the plain compilation will say so, if the fault is the file's


class UserLoader(SourceFileLoader):
    """Neither reads nor writes a `.pyc`: rewritten code must not outlive the run."""

    sources: Sources

    def get_code(self, fullname: str) -> CodeType:
        return self.sources.compile(self.path)


class Finder:
    def __init__(self, frameworks: Collection[str], imported: Callable[[], None], sources: Sources | None) -> None:
        self._frameworks, self._imported, self._sources = frameworks, imported, sources
        self._importing = 0

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if path is not None and not any(is_users(folder) for folder in path):
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return spec
        if name in self._frameworks:
            self._notice(spec.loader)
        elif self._sources and is_users(spec.loader.path) and name.partition(".")[0] not in self._frameworks:
            spec.loader = loader = UserLoader(name, spec.loader.path)
            loader.sources = self._sources
        return spec

    def _notice(self, loader: Any) -> None:
        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            self._importing += 1
            try:
                loader.exec_module(module)
            finally:
                self._importing -= 1
            # The frameworks import each other, and none is whole until the outermost import ends.
            if not self._importing:
                self._imported()

        loader.exec_module = exec_module
