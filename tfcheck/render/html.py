"""The HTML form of a report: a self-contained page, or a fragment for notebooks.

A run's report gets its plots in both. A command with more to show extends templates/page.html and fills its
`details` block.
"""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import Any, Callable

from jinja2 import Environment, PackageLoader, StrictUndefined

from tfcheck.files import write_atomically
from tfcheck.findings import CannotCheck, NotChecked, Report
from tfcheck.render import plots
from tfcheck.render.run_plots import RunPlots
from tfcheck.render.terminal import printable, verdict

# Tells our pages from the user's files. It must stay the same in every release.
SIGNATURE = (
    b'<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<meta name="generator" content="tfcheck">'
)


def render_page(report: Report, template: str = "page.html", **context: Any) -> str:
    run = RunPlots(report.facts) if "measured" in report.facts else None
    return (
        _templates()
        .get_template(template)
        .render(report=report, verdict=verdict(report), run=run, frame=plots, **context)
    )


def render_fragment(report: Report) -> str:
    """For `_repr_html_`: one element, whose styles reach nothing outside it."""
    return render_page(report, "report.html")


def why_not_write(path: Path) -> str | None:
    """Why a page may not be written at `path`. Ask before the work, so that a refusal comes at once."""
    if not os.path.isdir(path.parent):
        return f"{path.parent} is not a folder."
    if not os.path.lexists(path):
        return None
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with path.open("rb") as file:
            if file.read(2 * len(SIGNATURE)).replace(b"\r", b"").startswith(SIGNATURE):
                return None
    return f"{path} exists and is not a page that tfcheck wrote. Name another file, or remove it first."


def write_page(path: Path, report: Report, render: Callable[[Report], str] = render_page) -> None:
    """A failure is added to `report`, whose findings are still worth printing."""
    try:
        page = render(report)
        if refusal := why_not_write(path):
            raise CannotCheck(refusal)
        write_atomically(path.resolve(), page.encode())
    except (CannotCheck, OSError) as error:
        report.not_checked.append(NotChecked(f"writing {path}", str(error)))
        report.checked = False


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("tfcheck.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
