"""Reads a script and its local modules without running them, and repairs the counters that it prints."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from tfcheck.counters.source.review import Review
from tfcheck.findings import Finding


def repaired_sources(script: str | os.PathLike[str]) -> dict[Path, str]:
    """The repaired text of each file that changes, by its resolved path, with line numbers kept where they can be.

    Raises CannotCheck if the script does not parse.
    """
    return {file.path.resolve(): text for file, text in Review(Path(script)).texts(keep_lines=True).items()}


def advisory_findings(script: str | os.PathLike[str], arguments: Sequence[str] = ()) -> list[Finding]:
    """The faults that would change the training if repaired, for a run with those command-line `arguments`.

    Raises CannotCheck if the script does not parse.
    """
    return Review(Path(script), arguments).advice()
