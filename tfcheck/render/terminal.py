"""The terminal form of a report: the verdict, then each cause once. It reads the same without colour."""

from __future__ import annotations

import os
import re

import click

from tfcheck.findings import Finding, Report, Severity
from tfcheck.wording import counted

COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}
PATHS_SHOWN = 5
# File names and log lines can hold control characters, or bytes that are no text at all.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def verdict(report: Report) -> str:
    if not report.checked and not report.findings:
        return "could not be checked"
    parts = [counted(report.count(each), each.value) for each in Severity if report.count(each)]
    if not report.count(Severity.ERROR):
        parts.insert(0, "no errors found")
    if report.not_checked:
        parts.append(f"{counted(len(report.not_checked), 'check')} not made")
    return ", ".join(parts)


def render_text(report: Report) -> str:
    """Styled text; `click.echo` drops the colours in a pipe."""
    worst = report.ranked[0].severity if report.findings else Severity.NOTE
    colour = COLOURS[worst] if worst is not Severity.NOTE else "green" if report.checked else None
    blocks = [click.style(f"{printable(report.subject)}: {verdict(report)}", fg=colour, bold=True)]
    blocks += [render_finding(finding) for finding in report.ranked]
    blocks += [_block(section.title, section.lines) for section in report.sections]
    if report.not_checked:
        blocks.append(_block("Not checked", tuple(f"{each.check}: {each.reason}" for each in report.not_checked)))
    return "\n\n".join(blocks)


def render_plain(report: Report) -> str:
    return click.unstyle(render_text(report))


def render_finding(finding: Finding) -> str:
    place = f"{printable(finding.where)}: " if finding.where else ""
    severity = click.style(finding.severity.value, fg=COLOURS[finding.severity], bold=True)
    lines = [f"{place}{severity}: {click.style(printable(finding.message), bold=True)} [{finding.code}]"]
    said = f"{finding.where}\n{finding.evidence}\n{finding.fix}"
    unnamed = [path for path in finding.paths if os.path.basename(path) not in said]
    paths = unnamed[:PATHS_SHOWN]
    if len(unnamed) > PATHS_SHOWN:
        paths.append(f"and {len(unnamed) - PATHS_SHOWN:,} more (the JSON form lists all)")
    for label, text in (("Seen:", finding.evidence), ("In:", "\n".join(paths)), ("Fix:", finding.fix)):
        # Lines are never wrapped, so that a command in a fix can be copied.
        if text:
            lines.append(f"  {label:<6}" + printable(text).replace("\n", "\n" + " " * 8))
    return "\n".join(lines)


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _block(title: str, lines: tuple[str, ...]) -> str:
    return "\n".join([click.style(printable(title), bold=True), *(f"  {printable(line)}".rstrip() for line in lines)])
