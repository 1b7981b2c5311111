"""Options and streams that the commands share."""

import json
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from sass121.errors import SassError
from sass121.files import MAX_FILE_BYTES, read_bytes, write_atomically
from sass121.isa.targets import DEFAULT_ARCH, TARGETS

_Command = TypeVar("_Command", bound=Callable[..., Any])

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
backend_option = click.option(
    "--backend",
    type=click.Choice(["auto", "gpu", "cpu"]),
    default="auto",
    help="By default the GPU if there is one, else a model of it on the CPU.",
)


def arch_option(default: str | None = DEFAULT_ARCH) -> Callable[[_Command], _Command]:
    """With no default, the input names its own target, or the command picks one."""
    return click.option(
        "--arch",
        type=click.Choice(list(TARGETS)),
        default=default,
        show_default=True,
        metavar="TARGET",
        help=f"One of {', '.join(TARGETS)}.",
    )


def _add_tables(context: click.Context, _: click.Parameter, paths: tuple[str, ...]) -> None:
    if paths:
        from sass121.codec import extra_tables

        context.with_resource(extra_tables(*paths))


isa_option = click.option(
    "--isa",
    multiple=True,
    metavar="FILE",
    expose_value=False,
    callback=_add_tables,
    help="Also use the table entries in FILE.",
)


def input_name(name: str) -> str:
    """What diagnostics call an input."""
    return "<stdin>" if name == "-" else name


def read_input(name: str) -> bytes:
    if name != "-":
        return read_bytes(name)
    data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise SassError(f"standard input is larger than the limit of {MAX_FILE_BYTES} bytes")
    return data


def write_output(name: str, content: bytes | str) -> None:
    if name == "-":
        sys.stdout.buffer.write(content.encode() if isinstance(content, str) else content)
    else:
        write_atomically(name, content)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))
