from __future__ import annotations

from pathlib import Path

import click

from tfcheck.cli.output import conclude, json_option
from tfcheck.cli.page import page_option
from tfcheck.findings import Report, Section


@click.command()
@click.argument("place", metavar="[DIR]", required=False, type=click.Path(path_type=Path, readable=False))
@page_option("Also write one self-contained page, with plots.")
@json_option
def report(place: Path | None, page: Path | None, as_json: bool) -> None:
    """Show a finished, killed or still-running run.

    DIR is a run record, or a folder that holds some. Default: the latest under .tfcheck/runs.
    """
    from tfcheck.run.stored import read_run

    def read() -> Report:
        stored = read_run(place and place.expanduser())
        if page:
            from tfcheck.render.html import write_page

            write_page(page, stored)
            if stored.checked:
                stored.sections.append(Section("Page", (str(page),)))
        return stored

    conclude("run record", read, as_json)
