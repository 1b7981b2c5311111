"""`sass121 diff`."""

import click

from sass121.cli.common import (
    arch_option,
    defines_option,
    input_name,
    isa_option,
    json_option,
    kernels_option,
    print_json,
    write_output,
)
from sass121.errors import SassError
from sass121.files import read_bytes


@click.command("diff")
@click.argument("files", nargs=2, metavar="A B")
@arch_option(default=None)
@kernels_option("Compare only this kernel.")
@click.option("--ignore-control", is_flag=True, help="Compare all but the control bits.")
@defines_option
@isa_option
@json_option
def command(
    files: tuple[str, str],
    arch: str | None,
    kernels: tuple[str, ...],
    ignore_control: bool,
    defines: dict[str, str],
    as_json: bool,
) -> None:
    """Compare two cubins, instruction by instruction. The exit status is 1 if they differ.

    A branch counts as unchanged while it leads to the same instruction, wherever that has moved.
    A and B may also be sources, listings, bare words, or two builds of one library.
    """
    from sass121.asm import load_input
    from sass121.asm.listing.difference import compare
    from sass121.cubin import is_binary

    if files == ("-", "-"):
        raise click.UsageError("only one of A and B can be standard input")
    inputs = [(read_bytes(file), input_name(file)) for file in files]
    has_source = not all(is_binary(data) for data, _ in inputs)
    old, new = (
        load_input(
            data, name, arch, kernels, defines={} if has_source and is_binary(data) else defines
        ).images
        for data, name in inputs
    )
    if len(old) != len(new):
        raise SassError(
            f"A holds {len(old)} cubin(s) and B holds {len(new)}: choose with --arch or --kernel"
        )
    pairs = list(zip(old, new, strict=True))
    hunks = [hunk for pair in pairs for hunk in compare(*pair, ignore_control)]
    if as_json:
        found = [{"name": name, "lines": [row._asdict() for row in rows]} for name, rows in hunks]
        print_json({"equal": not hunks, "hunks": found})
    else:
        lines = []
        for name, rows in hunks:
            lines.append(f"@@ {name} @@")
            lines += [
                f"{sign} {text}" if address is None else f"{sign} {text:77} // {address:#06x}"
                for sign, text, address in rows
            ]
        write_output("-", "".join(f"{line}\n" for line in lines))
    if hunks:
        raise click.exceptions.Exit(1)
    is_whole = not (kernels or ignore_control)
    if is_whole and any(a.cubin and b.cubin and a.cubin.data != b.cubin.data for a, b in pairs):
        click.echo(
            "sass121: note: code, attributes and data are equal; the files differ in what is "
            "not compared, such as debugging data, notes or Mercury sections",
            err=True,
        )
