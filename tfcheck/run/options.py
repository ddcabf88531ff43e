"""What the user asked `tfcheck run` for, and what one start of the script is given."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class RunOptions:
    target: str  # a script's path, or a module's name
    arguments: tuple[str, ...] = ()
    is_module: bool = False
    python: str | None = None
    out: Path | None = None
    data: Path | None = None
    allow_cpu: bool = False
    require_gpu: bool = False
    fix: bool = False
    on_oom: str = "auto"
    batch_at: str | None = None


@dataclass(frozen=True)
class Overrides:
    """How a start differs from `python SCRIPT`. None of it touches the user's files."""

    arguments: tuple[str, ...]
    sources: dict[str, str] = field(default_factory=dict)  # the text that is compiled in place of a module's
    stand_ins: dict[str, str] = field(default_factory=dict)  # the copy that is read in place of a settings file
