"""Getting the script going. Only what that takes is imported first; the rest loads while TensorFlow does."""

from __future__ import annotations

import os
from pathlib import Path

from tfcheck.env.for_run import machine_has_gpu, mend_environment
from tfcheck.findings import CannotCheck
from tfcheck.interpreter import choose_python
from tfcheck.run.child import Child
from tfcheck.run.options import Overrides, RunOptions
from tfcheck.run.record import Record


class Starter:
    def __init__(self, options: RunOptions) -> None:
        self.options = options
        self.python = choose_python(options.python)
        self.has_card = machine_has_gpu()
        mended = mend_environment(self.python, os.environ) if self.has_card else {}
        self.environ = {**os.environ, **mended}
        self.changes = [
            f"Set {name}={value}, so that TensorFlow finds its CUDA libraries" for name, value in mended.items()
        ]
        self.overrides = Overrides(options.arguments, self._repairs() if options.fix else {})
        self.record = Record(options.out)
        self.starts = 0

    def start(self) -> Child:
        options, overrides, folder = self.options, self.overrides, self.record.folder
        self.starts += 1
        settings = {
            "on_oom": options.on_oom,
            "needs_gpu": options.require_gpu or (self.has_card and not options.allow_cpu),
            "folder": str(folder),
            "rescue_folder": str(folder / ("rescue" if self.starts == 1 else f"rescue-{self.starts}")),
            "sources": overrides.sources,
            "stand_ins": overrides.stand_ins,
        }
        call = ["module" if options.is_module else "script", options.target, *overrides.arguments]
        return Child(self.python, call, settings, self.environ)

    def script(self) -> Path | None:
        """The file that runs first, where that can be told without importing anything."""
        if not self.options.is_module:
            return Path(self.options.target)
        base = Path(*self.options.target.split("."))
        return next(filter(Path.is_file, (base.with_suffix(".py"), base / "__main__.py")), None)

    def _repairs(self) -> dict[str, str]:
        from tfcheck.counters.source import repaired_sources

        script = self.script()
        if script is None:
            raise CannotCheck(
                f"--fix needs the source of {self.options.target} under this folder. Give its path instead."
            )
        repairs = {str(path): text for path, text in repaired_sources(script).items()}
        self.changes += [f"Ran {path} with its printed totals repaired; the file is unchanged" for path in repairs]
        return repairs
