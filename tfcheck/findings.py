"""What every command produces: findings, what went unchecked, and facts."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

FORMAT = 1

# A code is never reused for another fault. docs/findings.md explains each.
CODES = frozenset(
    """
    tensorflow-missing tensorflow-conflict import-failed numpy-abi-mismatch keras-version-mismatch removed-api
    cpu-only-build windows-native-gpu metal-plugin-mismatch driver-missing driver-too-old gpu-hidden gpu-not-visible
    cuda-library-missing gpu-arch-unsupported cudnn-mismatch cudnn-init-failed libdevice-missing gpu-busy
    gpu-op-failed gpu-result-wrong env-changed nchw-on-cpu ops-on-cpu

    missing-folder nested-folder not-extracted empty-dataset incomplete-dataset stray-file corrupt-image wrong-format
    channel-mismatch bit-depth missing-pair lr-hr-mismatch wrong-pair duplicate-image split-leak crop-too-large
    kernel-mismatch

    oom-recovered oom-gpu oom-cpu oom-validation oom-fixed-cost host-memory-killed nothing-saved
    step-total-wrong epoch-total-wrong input-ran-out hardcoded-shape learning-rate-ignored stale-cache
    weights-file-invalid weights-frozen nan-loss metric-plateau discriminator-collapse retracing input-starved
    psnr-max-val script-failed
    """.split()  # noqa: SIM905
)


class Severity(str, Enum):
    ERROR = "error"  # training fails or is wrong
    WARNING = "warning"  # it does with common loaders or settings, or its figures mislead
    NOTE = "note"


class CannotCheck(Exception):
    """The check could not be made. The message says why, and what to do about it."""


@dataclass(frozen=True)
class Finding:
    """One cause, however many files or symptoms it has."""

    code: str
    severity: Severity
    message: str
    evidence: str
    fix: str
    paths: tuple[str, ...] = ()
    where: str | None = None  # "train.py:88"


@dataclass(frozen=True)
class NotChecked:
    check: str
    reason: str


@dataclass(frozen=True)
class Section:
    """Facts laid out for people, in a fixed-width font. Programs read `Report.facts`."""

    title: str
    lines: tuple[str, ...]


@dataclass
class Report:
    subject: str  # what was checked, such as "data in ./DIV2K"
    findings: list[Finding] = field(default_factory=list)
    not_checked: list[NotChecked] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)
    checked: bool = True  # False when the check could not be made at all

    def count(self, severity: Severity) -> int:
        return sum(finding.severity is severity for finding in self.findings)

    @property
    def ranked(self) -> list[Finding]:
        """The findings, worst first."""
        return sorted(self.findings, key=lambda finding: list(Severity).index(finding.severity))

    @property
    def exit_status(self) -> int:
        if self.count(Severity.ERROR):
            return 1
        return 0 if self.checked else 3

    def __str__(self) -> str:
        from tfcheck.render.terminal import render_plain

        return render_plain(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        from tfcheck.render.html import render_fragment

        return render_fragment(self)
