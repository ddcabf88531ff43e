from __future__ import annotations

import os
import sys
from pathlib import Path

import click

from tfcheck.cli.output import python_option, show
from tfcheck.findings import CannotCheck


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="A new or empty folder for its files. Default: tfcheck-demo, numbered if that exists.",
)
@python_option
def demo(out: Path | None, python: str | None) -> None:
    """See the commands carry a small SRGAN through an out-of-memory error.

    It trains on the CPU, downloads nothing, and takes about a minute.
    """
    from tfcheck.demo.tour import take_tour, unused_folder

    out = out.expanduser() if out else unused_folder()
    try:
        if os.path.lexists(out) and any(out.iterdir()):
            raise click.BadParameter(f"{out} is not empty. Name a new or empty folder.", param_hint="--out")
        sys.exit(take_tour(out, python, show))
    except (CannotCheck, OSError) as error:
        show(f"\ntfcheck demo: {error}", err=True)
        sys.exit(3)
