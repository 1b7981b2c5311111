"""The inputs of `encode` and `decode`: their arguments, or else the lines of standard input."""

from collections.abc import Sequence

import click

from sass121.cli.common import input_name
from sass121.files import decode_text, read_bytes
from sass121.syntax.source import Line, split_lines

address_option = click.option(
    "--address",
    default="0",
    metavar="N",
    callback=lambda context, parameter, text: _address(text),
    help="The address of each instruction, which branch targets are relative to.",
)


def input_lines(arguments: Sequence[str]) -> list[Line]:
    lines = []
    for number, argument in enumerate(arguments or ["-"], 1):
        if argument == "-":
            lines += split_lines(decode_text(read_bytes("-")), input_name("-"))
        else:
            lines += [line._replace(number=number) for line in split_lines(argument, "<argument>")]
    return [line for line in lines if line.text.strip()]


def _address(text: str) -> int:
    try:
        address = int(text, 0)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number") from None
    if address < 0 or address % 16:
        raise click.BadParameter(f"{text} is not a multiple of 16 from 0 up")
    return address
