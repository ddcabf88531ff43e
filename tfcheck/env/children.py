"""Child processes that may crash or hang."""

from __future__ import annotations

import contextlib
import json
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from typing import Any


class Child:
    """Starts at once. Its output goes to files, since a process that it leaves behind would hold a pipe open."""

    def __init__(self, command: list[str], environ: Mapping[str, str]) -> None:
        with contextlib.ExitStack() as stack:
            self._files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(2)]
            self._process = subprocess.Popen(
                command, env=environ, stdin=subprocess.DEVNULL, stdout=self._files[0], stderr=self._files[1]
            )
            stack.pop_all()
        self.status: int | None = None  # None if it had to be killed
        self.stdout = self.stderr = ""

    def finish(self, timeout: float) -> Child:
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.status = self._process.wait(timeout)
        finally:
            self._process.kill()
            # A process that is stuck in the driver does not die even now.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            self.stdout, self.stderr = map(self._read, self._files)
        return self

    @property
    def ending(self) -> str:
        if self.status is None:
            return "did not finish in time"
        if -self.status in set(signal.Signals):
            return f"crashed with {signal.Signals(-self.status).name}"
        return f"ended with exit status {self.status if self.status < 256 else hex(self.status)}"

    @staticmethod
    def _read(file: Any) -> str:
        with file:
            file.seek(0)
            return file.read().decode(errors="replace")


def json_lines(text: str) -> list[dict[str, Any]]:
    """The objects in `text`, one to a line, without what others printed or a crash cut short."""
    found = []
    for line in text.splitlines():
        if line.startswith('{"'):
            with contextlib.suppress(ValueError):
                found.append(json.loads(line))
    return found
