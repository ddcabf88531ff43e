from __future__ import annotations

import os
import signal
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

import click

from tfcheck.cli.output import python_option, show
from tfcheck.findings import CannotCheck
from tfcheck.render.terminal import render_text


@click.command(context_settings={"allow_interspersed_args": False})
@python_option
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="The run record's folder.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="ROOT",
    help="The data set, for the bicubic PSNR that the model must beat.",
)
@click.option("--allow-cpu", is_flag=True, help="Train on the CPU even if the machine has a GPU.")
@click.option("--require-gpu", is_flag=True, help="Stop if training is on the CPU, even if the machine has no GPU.")
@click.option("--fix", is_flag=True, help="Repair the printed totals for this run, without touching the file.")
@click.option(
    "--on-oom",
    type=click.Choice(["auto", "exact", "restart", "stop"]),
    default="auto",
    show_default=True,
    help="auto: the first rung that fits. exact: only exact rungs. restart: a smaller batch. stop: only explain.",
)
@click.option("--batch-at", metavar="FILE:LINE", help="Where the batch size is defined, should a restart need it.")
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is the name of a module, as with `python -m`.")
@click.argument("target", metavar="SCRIPT")
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
def run(**given: Any) -> None:
    """Run an unmodified training script, and carry it through out-of-memory errors.

    Everything after SCRIPT belongs to the script. The exit status is the script's, or 1 where tfcheck stopped it.
    """
    from tfcheck.run.options import RunOptions
    from tfcheck.run.start import Starter

    options = RunOptions(**given)
    if options.allow_cpu and options.require_gpu:
        raise click.UsageError("--allow-cpu and --require-gpu contradict each other.")
    if not options.is_module and not os.path.isfile(options.target):
        raise click.UsageError(f"{options.target} is not a file. Give the training script, or -m and a module.")
    if options.target.endswith(".ipynb"):
        raise click.UsageError("This is a notebook. Put `with tfcheck.watch():` around the training in its cell.")
    started = time.time()
    try:
        starter = Starter(options)
        child = starter.start()
    except (CannotCheck, OSError) as error:
        show(f"tfcheck run: {error}", err=True)
        sys.exit(3)
    with child.passing_signals():
        from tfcheck.run.supervisor import Supervisor

        report, status = Supervisor(starter).supervise(child, started)
    show("\n" + render_text(report), err=True)
    _exit_as(status)


def _exit_as(status: int) -> NoReturn:
    """A shell tells an interrupt from an exit, so we die of the same signal, unless that would dump a core."""
    if status < 0 and signal.Signals(-status).name in ("SIGINT", "SIGTERM", "SIGHUP"):
        signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)
