"""The `--html` option."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def page_option(help_text: str) -> Callable[[Command], Command]:
    path = click.Path(path_type=Path, readable=False)
    return click.option("--html", "page", type=path, metavar="FILE", callback=_writable, help=help_text)


def _writable(_context: click.Context, _option: click.Parameter, page: Path | None) -> Path | None:
    if page is None:
        return None
    from tfcheck.render.html import why_not_write

    page = page.expanduser()
    if refusal := why_not_write(page):
        raise click.BadParameter(refusal)
    return page
