"""`sass121 info`."""

from collections.abc import Iterator
from typing import Any

import click

from sass121.cli.common import (
    arch_option,
    input_name,
    isa_option,
    json_option,
    kernels_option,
    print_json,
)
from sass121.files import read_bytes

_MIX_SHOWN = 12


@click.command("info")
@click.argument("file")
@arch_option(default=None)
@kernels_option("Report only this kernel.")
@click.option(
    "--block", type=click.IntRange(1, 1024), help="Threads in a block, for the occupancy."
)
@click.option(
    "--dynamic-shared",
    type=click.IntRange(0),
    default=0,
    metavar="BYTES",
    help="Dynamic shared memory of a block, for the occupancy.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["raw"]),
    help="With --json, also give each kernel's code and constant banks, in hex.",
)
@json_option
@isa_option
def command(
    file: str,
    arch: str | None,
    kernels: tuple[str, ...],
    block: int | None,
    dynamic_shared: int,
    form: str | None,
    as_json: bool,
) -> None:
    """Each kernel's parameters, registers, memory, instruction mix and theoretical occupancy.

    FILE is a source, a cubin, a fatbin, an executable, a library, or raw or hex words.
    """
    from sass121.asm import load_any
    from sass121.asm.summary import summarise

    summaries = [
        summarise(function, image, block, dynamic_shared, with_code=form == "raw")
        for image in load_any(read_bytes(file), input_name(file), arch, kernels)
        for function in image.functions
    ]
    if as_json:
        print_json(
            {
                "kernels": [summary for summary in summaries if summary["is_kernel"]],
                "functions": [summary for summary in summaries if not summary["is_kernel"]],
            }
        )
    else:
        click.echo("\n\n".join(map(_describe, summaries)) or "no kernels")


def _describe(summary: dict[str, Any]) -> str:
    kind = "kernel" if summary["is_kernel"] else "function"
    head = (
        f"{kind} {click.style(summary['name'], bold=True)}  ({summary['arch']}, {summary['file']})"
    )
    return "\n".join([head, *(f"  {title:15}{value}" for title, value in _rows(summary))])


def _rows(summary: dict[str, Any]) -> Iterator[tuple[str, object]]:
    base = summary["parameters_offset"]
    places = [f"c[0x0][{base + p['offset']:#x}]:{p['size']}" for p in summary["parameters"]]
    yield (
        "parameters",
        f"{len(places)}, in {summary['parameters_size']} bytes  {' '.join(places)}".strip(),
    )
    yield "registers", summary["registers"] or "not declared"
    yield "shared memory", f"{summary['shared_size']} bytes"
    yield "local memory", f"{summary['local_size']} bytes"
    yield "barriers", summary["barriers"]
    mix = [f"{mnemonic} {count}" for mnemonic, count in summary["instruction_mix"].items()]
    rest = ", ..." if len(mix) > _MIX_SHOWN else ""
    yield "instructions", f"{summary['instructions']}: {', '.join(mix[:_MIX_SHOWN])}{rest}"
    if found := summary["occupancy"]:
        blocks = f"{found['blocks']} block(s) of {found['threads']} threads a multiprocessor"
        limits = " and ".join(found["limited_by"])
        yield "occupancy", f"{found['fraction']:.0%}: {blocks}, limited by {limits}"
