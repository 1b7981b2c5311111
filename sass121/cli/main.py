"""The `sass121` command: it finds a subcommand, and turns refusals into exit statuses."""

import atexit
import gc
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from sass121.cli.streams import guard_streams
from sass121.errors import MissingToolError, OverwriteError, SassError, SassWarning, SourceError
from sass121.files import protecting_inputs
from sass121.version import VERSION

# Each lives in the module of its name, as `command`, and is imported only when it is run.
COMMANDS = (
    "asm",
    "disasm",
    "diff",
    "repack",
    "encode",
    "decode",
    "explain",
    "golden",
    "probe",
    "info",
    "check",
    "schedule",
    "run",
    "sweep",
    "reduce",
    "fit",
    "profile",
    "qualify",
)


@contextmanager
def _printing_warnings() -> Iterator[None]:
    """Print each of the library's warnings once, as a diagnostic."""
    shown: set[str] = set()
    show_others = warnings.showwarning

    def show(warning: Warning | str, *details: Any, **options: Any) -> None:
        if not isinstance(warning, SassWarning):
            show_others(warning, *details, **options)
        elif str(warning) not in shown:
            shown.add(str(warning))
            click.echo(str(warning.diagnostic or f"sass121: warning: {warning}"), err=True)

    with warnings.catch_warnings(action="always", category=SassWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield


class _Commands(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        # A short run would spend much of its time looking for cycles among modules and tables.
        gc.set_threshold(100_000)
        if sys.argv[1:2] in (["asm"], ["disasm"]):  # they keep nearly all that they make
            gc.disable()
        atexit.register(gc.freeze)
        guard_streams()
        return super().__call__(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"sass121.cli.{cmd_name}").command
        return command

    def main(self, *arguments: Any, **options: Any) -> Any:
        try:
            try:
                with protecting_inputs(), _printing_warnings():
                    return super().main(*arguments, **options)
            finally:
                sys.stdout.flush()
        except SassError as error:
            located = isinstance(error, SourceError)
            click.echo(str(error) if located else f"sass121: error: {error}", err=True)
            sys.exit(2 if isinstance(error, MissingToolError | OverwriteError) else 1)


@click.group("sass121", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION)
def main() -> None:
    """Assemble, inspect and verify NVIDIA sm_121 and sm_90 machine code."""
