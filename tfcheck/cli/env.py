from __future__ import annotations

from pathlib import Path

import click

from tfcheck.cli.output import conclude, json_option, python_option


@click.command()
@python_option
@click.option("--quick", is_flag=True, help="Judge from files and the driver alone, without importing TensorFlow.")
@click.option("--allow-cpu", is_flag=True, help="Do not count an unused or absent GPU as an error.")
@click.option("--save", type=click.Path(dir_okay=False, path_type=Path), help="Save versions, settings and results.")
@click.option(
    "--against",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Rank what has changed since that file was saved.",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 86400),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="How long TensorFlow may take to import and compute.",
)
@json_option
def env(
    python: str | None,
    quick: bool,
    allow_cpu: bool,
    save: Path | None,
    against: Path | None,
    timeout: int,
    as_json: bool,
) -> None:
    """Find why TensorFlow does not use the GPU."""
    from tfcheck.env.check import check_env

    conclude(
        "environment",
        lambda: check_env(python, quick=quick, allow_cpu=allow_cpu, save=save, against=against, timeout=timeout),
        as_json,
    )
