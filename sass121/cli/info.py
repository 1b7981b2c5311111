"""`sass121 info`."""

from collections.abc import Iterator
from math import prod
from typing import Any

import click

from sass121.cli.common import (
    arch_option,
    defines_option,
    input_name,
    isa_option,
    json_option,
    kernels_option,
    print_json,
    read_shape,
)
from sass121.errors import SassError
from sass121.files import read_bytes

_MIX_SHOWN = 12


def _read_values(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, int]:
    values = {}
    for name, _equals, number in (text.partition("=") for text in texts):
        if name in values:
            raise click.BadParameter(f"{name} is given twice")
        try:
            values[name] = int(number, 0)
        except ValueError:
            raise click.BadParameter(f"{name} needs an integer, not {number!r}") from None
    return values


@click.command("info")
@click.argument("file")
@arch_option(default=None)
@kernels_option("Report only this kernel.")
@click.option("--block", callback=read_shape, metavar="X[,Y,Z]", help="Threads, for the occupancy.")
@click.option(
    "--grid",
    callback=read_shape,
    metavar="X[,Y,Z]",
    help="With --block, also give that launch's descriptor (QMD) and bank 0.",
)
@click.option(
    "--set",
    "given",
    multiple=True,
    callback=_read_values,
    metavar="NAME=INTEGER",
    help="With --grid, an address or a value of bank 0: code=0x200000, bank0=0x300000, p0=7.",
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
@defines_option
@isa_option
def command(
    file: str,
    arch: str | None,
    kernels: tuple[str, ...],
    block: tuple[int, ...] | None,
    grid: tuple[int, ...] | None,
    given: dict[str, int],
    dynamic_shared: int,
    form: str | None,
    as_json: bool,
    defines: dict[str, str],
) -> None:
    """Each kernel's parameters, registers, memory, instruction mix and theoretical occupancy.

    FILE is a source, a cubin, a fatbin, an executable, a library, or raw or hex words.
    """
    from sass121.asm import load_input
    from sass121.asm.summary import summarise
    from sass121.cubin.bank0 import Launch

    if (grid and not block) or (given and not grid):
        raise click.UsageError("a launch needs both --grid and --block")
    block, grid = block and _checked("block", block), grid and _checked("grid", grid)
    launch = Launch(grid, block, dynamic_shared, given) if grid and block else None
    threads = prod(block) if block else None
    images, _ = load_input(read_bytes(file), input_name(file), arch, kernels, defines=defines)
    summaries = [
        summarise(function, image, threads, dynamic_shared, form == "raw", launch)
        for image in images
        for function in image.functions
    ]
    for summary in summaries:
        for warning in _warnings(summary):
            click.echo(f"sass121: warning: {summary['name']} {warning}", err=True)
    if as_json:
        print_json(
            {
                "kernels": [summary for summary in summaries if summary["is_kernel"]],
                "functions": [summary for summary in summaries if not summary["is_kernel"]],
            }
        )
    else:
        click.echo("\n\n".join(map(_describe, summaries)) or "no kernels")


def _checked(what: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    from sass121.chip.properties import BLOCK_LIMIT, GRID_LIMIT, check_threads, dimensions
    from sass121.cubin.occupancy import MAX_THREADS

    try:
        if what == "block":
            check_threads(shape, MAX_THREADS)
        return dimensions(what, shape, BLOCK_LIMIT if what == "block" else GRID_LIMIT)
    except SassError as error:
        raise click.BadParameter(str(error), param_hint=f"--{what}") from None


def _place(read: dict[str, Any]) -> str:
    return f"c[0x0][{'register + ' if read['is_indexed'] else ''}{read['offset']:#x}]"


def _warnings(summary: dict[str, Any]) -> Iterator[str]:
    """Bare words declare no registers, and no parameters that could explain a read."""
    if summary["registers"] is None:
        return
    if unknown := [_place(read) for read in summary["bank0_reads"] if read["name"] is None]:
        yield f"reads {', '.join(unknown)}: what a launcher must put there is not known"
    if unset := summary.get("launch", {}).get("unset"):
        yield f"also needs {', '.join(unset)}, which are left 0: give them with --set"


def _describe(summary: dict[str, Any]) -> str:
    kind = "kernel" if summary["is_kernel"] else "function"
    head = (
        f"{kind} {click.style(summary['name'], bold=True)}  ({summary['arch']}, {summary['file']})"
    )
    return "\n".join([head, *(f"  {title:17}{value}" for title, value in _rows(summary))])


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
    for key in ("max_threads", "required_threads", "cluster"):
        if summary[key]:
            yield key.replace("_", " "), " x ".join(map(str, summary[key]))
    named = {r["name"] or "unknown": r for r in reversed(summary["bank0_reads"])}
    yield "bank 0 reads", ", ".join(f"{n} at {r['offset']:#x}" for n, r in reversed(named.items()))
    mix = [f"{mnemonic} {count}" for mnemonic, count in summary["instruction_mix"].items()]
    rest = ", ..." if len(mix) > _MIX_SHOWN else ""
    yield "instructions", f"{summary['instructions']}: {', '.join(mix[:_MIX_SHOWN])}{rest}"
    if found := summary["occupancy"]:
        blocks = f"{found['blocks']} block(s) of {found['threads']} threads a multiprocessor"
        limits = " and ".join(found["limited_by"])
        yield "occupancy", f"{found['fraction']:.0%}: {blocks}, limited by {limits}"
    if launch := summary.get("launch"):
        yield from _launch_rows(launch)


def _launch_rows(launch: dict[str, Any]) -> Iterator[tuple[str, object]]:
    yield "descriptor", f"QMD {launch['descriptor']['version']}; no chip has taken one of ours"
    for field in launch["descriptor"]["fields"]:
        value = "not set" if field["value"] is None else hex(field["value"])
        yield f"  {field['high']}:{field['low']}", f"{field['name']} = {value}"
    yield "bank 0", "bytes in hex"
    for field in launch["bank0"]["fields"]:
        yield f"  {field['offset']:#x}", f"{field['name']} = {field['data'] or 'not set'}"
