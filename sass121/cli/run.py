"""`sass121 run`: launch a kernel on `.npy` files and scalars."""

import os
from typing import TYPE_CHECKING, Any

import click

from sass121.cli.common import (
    arch_option,
    backend_option,
    check_writable,
    defines_option,
    input_name,
    isa_option,
    json_option,
    print_json,
    read_shape,
    refuse_overwrite,
    write_output,
)
from sass121.cli.fit import model_option
from sass121.cli.run_debugging import ProgressLine, Session, debugging_options
from sass121.files import allow_replacing, read_bytes

if TYPE_CHECKING:
    from sass121.emulator import Finding
    from sass121.launch import Run

FORMAT_VERSION = 1


# Unknown options pass, so that a negative number is an argument.
@click.command("run", context_settings={"ignore_unknown_options": True})
@click.argument("file")
@click.argument("arguments", nargs=-1, metavar="[ARGUMENT]...")
@click.option("-k", "--kernel", metavar="NAME", help="The kernel, where FILE has several.")
@click.option("--grid", default="1", callback=read_shape, metavar="X[,Y,Z]", help="Blocks [1].")
@click.option("--block", default="32", callback=read_shape, metavar="X[,Y,Z]", help="Threads [32].")
@click.option("--cluster", callback=read_shape, metavar="X[,Y,Z]", help="Blocks in a cluster.")
@click.option(
    "--shared",
    "shared_bytes",
    type=click.IntRange(0),
    default=0,
    metavar="BYTES",
    help="Dynamic shared memory.",
)
@backend_option
@click.option("--gpu", type=click.IntRange(0), metavar="INDEX", help="Which of several GPUs.")
@click.option(
    "--route",
    type=click.Choice(["direct", "carrier"]),
    help="Load only this way, not by the first that the canary proves.",
)
@click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    help="Stop the kernel after this [30; on the emulator, 30 for each wave of blocks].",
)
@click.option("--strict", is_flag=True, help="A race, or a read of unwritten data, is an error.")
@click.option(
    "--races/--no-races", default=True, help="Whether the emulator looks for those [yes]."
)
@debugging_options
@arch_option(None)
@defines_option
@isa_option
@model_option
@json_option
def command(file: str, arguments: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Launch a kernel from a source file or a cubin.

    Give one ARGUMENT for each of the kernel's parameters:

    \b
      a.npy                  an array; the file is never changed
      inout:c.npy            an array that is saved back
      out:c.npy:f32:16x8     a new array of zeros, saved afterwards
      bf16:a.npy             an array, rounded to that type
      struct:a.npy,u32:4     a struct of these, laid out as in C
      map:64x32:a.npy        a tensor map of an array, with that box
      1024  -1  0x10  1.5    a number, of the parameter's size
      f32:2  e4m3:0.5        a number of a given type

    In place of a file's name, - is standard input or output.
    """
    from sass121.emulator import EmulationError
    from sass121.launch import run
    from sass121.launch.arguments import parse_argument

    for text in (file, *arguments):
        if text.startswith("--"):
            raise click.NoSuchOption(text)
    parsed = [parse_argument(text) for text in arguments]
    values = [argument.value for argument in parsed]
    outputs = [output for argument in parsed for output in argument.outputs()]
    paths = [str(argument.output) for argument in outputs]
    for text in arguments:
        if text.startswith("inout:"):
            allow_replacing(next(path for path in paths if text.endswith(f":{path}")))
    _check_outputs(file, paths, as_json)
    progress = ProgressLine()

    def echo(text: str, nl: bool = True) -> None:
        progress.clear()
        click.echo(text, nl=nl, err=as_json or "-" in paths)

    session = Session(options, echo)
    options |= {"debugger": session.debugger, "progress": progress}
    try:
        done = run(read_bytes(file), *values, name=input_name(file), **options)
    except EmulationError as error:
        echo(error.printed, nl=False)
        session.after_fault(error.state)
        raise
    finally:
        progress.clear()
    _check_outputs(file, paths, as_json)  # a source has read its included files by now
    for path, argument in zip(paths, outputs, strict=True):
        write_output(path, argument.to_npy())
    if as_json:
        report = done._asdict() | {"findings": [*map(_as_json, done.findings)], "outputs": paths}
        print_json({"version": FORMAT_VERSION, **report})
        return
    lines = [_describe(done), *(argument.preview() for argument in outputs)]
    echo(done.printed + "\n".join(lines))


def _as_json(finding: "Finding") -> dict[str, Any]:
    other = finding.other and finding.other._asdict()
    return finding._asdict() | {"site": finding.site._asdict(), "other": other}


def _check_outputs(file: str, paths: list[str], as_json: bool) -> None:
    """Before the launch, so that no array is saved unless all can be."""
    if len(set(map(os.path.realpath, paths))) < len(paths) or (as_json and "-" in paths):
        raise click.UsageError("two results would be written to the same place")
    for path in paths:
        refuse_overwrite(path, file)
        check_writable(path)


def _describe(done: "Run") -> str:
    what = f"{done.kernel} ({done.arch}) ran on"
    if done.seconds is not None:
        return f"{what} {done.device} in {done.seconds * 1e3:.3f} ms, by the {done.route} route"
    text = f"{what} the emulator" + (f": {done.why_no_gpu}" if done.why_no_gpu else "")
    if done.fitted_on:
        units = " and ".join(done.fitted_units)
        text += f"\n{units} results come from a model fitted on {done.fitted_on}"
    if done.reported_units:
        units = " and ".join(done.reported_units)
        text += f"\n{units} results come from a model that rests on others' reports of sm_120 chips"
    return text
