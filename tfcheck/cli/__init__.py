"""The `tfcheck` command. Each subcommand's file imports its work only when it runs, so that start-up stays quick."""

from __future__ import annotations

import importlib
import io
import sys

import click

from tfcheck import __version__

COMMANDS = ("env", "data", "run", "fix", "plan", "log", "report", "demo")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"tfcheck.cli.{cmd_name}"), cmd_name)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="tfcheck")
def main() -> None:
    """Find why SRGAN-style TensorFlow training fails, and carry it through out-of-memory errors.

    Exit status: 0 no error found, 1 an error found, 2 wrong call, 3 the check could not be made.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
