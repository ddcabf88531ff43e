"""`tfcheck log`."""

from __future__ import annotations

from typing import BinaryIO, cast

import click

from tfcheck.cli.output import conclude, json_option
from tfcheck.findings import Report


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@json_option
def log(file: str, as_json: bool) -> None:
    """Diagnose a run from its output.

    FILE is a saved log or a paste from a bug report; - reads standard input.
    """
    from tfcheck.logs.diagnose import diagnose

    subject = "log from standard input" if file == "-" else f"log {file}"

    def check() -> Report:
        with click.open_file(file, "rb") as stream:
            return diagnose(cast(BinaryIO, stream), subject)

    conclude(subject, check, as_json)
