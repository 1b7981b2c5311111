"""`sass121 sweep`: compare functions with their exact values, and chips with models."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sass121.cli.common import arch_option, backend_option, isa_option, json_option, print_json
from sass121.cli.fit import model_option
from sass121.errors import SassError
from sass121.files import refuse_replacing_input

if TYPE_CHECKING:
    from sass121.numerics import Function, Report


def _parsed(parser: Callable[[Any], Callable[[str], Any]]) -> Callable[..., Any]:
    """An option's callback. `parser` picks from `numerics.function`, which is slow to import."""

    def parse(_: click.Context, __: click.Parameter, given: Any) -> Any:
        if given is None or given == ():
            return None
        from sass121.numerics import function

        read = parser(function)
        try:
            return tuple(map(read, given)) if isinstance(given, tuple) else read(given)
        except SassError as error:
            raise click.BadParameter(str(error)) from None

    return parse


@click.command("sweep")
@click.argument("names", metavar="[FUNCTION]...", nargs=-1)
@click.option(
    "--cuda",
    multiple=True,
    metavar="CODE",
    help="Also sweep a CUDA expression in x, or a .cu file with `__device__ float f(float)`.",
)
@backend_option
@arch_option(None)
@click.option("--reference", metavar="NAME|EXPR", help="The exact value: exp, or 'x * sigmoid(x)'.")
@click.option(
    "--bound",
    "bounds",
    multiple=True,
    metavar="LIMIT",
    callback=_parsed(lambda module: module.Bound.parse),
    help="The largest error allowed: 1.5 (ulp), '2^-22 relative' or '1e-6 absolute'.",
)
@click.option(
    "--domain",
    metavar="LOW:HIGH",
    callback=_parsed(lambda module: module.Interval.parse),
    help="Only the inputs with these values, both ends included.",
)
@click.option(
    "--range",
    "inputs",
    metavar="START:STOP",
    callback=_parsed(lambda module: module.parse_range),
    help="Only the inputs with these bits, STOP left out.",
)
@click.option("--flushed", "flushes", is_flag=True, help="Subnormals may count as zeros.")
@click.option(
    "--ignore-specials",
    "ignores_specials",
    is_flag=True,
    help="Report wrong NaNs, infinities and zeros, but let the bound pass.",
)
@click.option("--parity-only", is_flag=True, help="Take the digests, and skip the reference.")
@click.option(
    "--against",
    metavar="OTHER",
    help="Check parity with cpu, gpu, another function or a .json result, not the shipped record.",
)
@click.option("--compare", nargs=2, metavar="A B", help="Compare two .json results, and stop.")
@click.option(
    "--record",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write each function's digests to a file in this folder.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the errors to a .png, .svg or .pdf file.",
)
@click.option("--list", "as_list", is_flag=True, help="Name the functions and references.")
@json_option
@model_option
@isa_option
def command(as_list: bool, compare: tuple[str, str] | None, as_json: bool, **options: Any) -> None:
    """Run functions over all 2^32 inputs, and check their accuracy and parity.

    A FUNCTION is a shipped one (mufu.ex2, exp), a group (mufu, library, conversions, all), a
    pattern ('f32_to_*') or a .sass file with a snippet from x to y. The exit status is 1 if a
    bound is broken, results differ, or an output is never written.
    """
    has_functions = bool(options["names"] or options["cuda"])
    if has_functions + as_list + bool(compare) != 1:
        raise click.UsageError("give either functions to sweep, or --list, or --compare")
    if as_list:
        _list(as_json)
    elif not (_compare(*compare, as_json) if compare else _sweep(as_json, **options)):
        raise SystemExit(1)


def _list(as_json: bool) -> None:
    from sass121.numerics.catalog import GROUPS, shipped_functions
    from sass121.numerics.references import NAMED

    names = {group: [function.name for function in shipped_functions(group)] for group in GROUPS}
    names["references"] = list(NAMED)
    if as_json:
        print_json(names)
        return
    for group, members in names.items():
        click.echo(click.wrap_text(f"{group}: {' '.join(members)}", subsequent_indent="  "))


def _compare(ours: str, theirs: str, as_json: bool) -> bool:
    from sass121.cli.sweep_display import describe_parity
    from sass121.numerics.records import compare_files
    from sass121.numerics.report import parity_to_json

    verdicts = compare_files(ours, theirs)
    if as_json:
        print_json([{"function": name, **parity_to_json(parity)} for name, parity in verdicts])
    else:
        for name, parity in verdicts:
            click.echo("\n  ".join([name, *describe_parity(parity)]))
    return all(parity.passed for _, parity in verdicts)


def _sweep(
    as_json: bool,
    backend: str,
    arch: str | None,
    inputs: range | None,
    against: str | None,
    record: Path | None,
    plot: Path | None,
    **selection: Any,
) -> bool:
    with _waking_gpu(backend):
        from sass121.cli.sweep_progress import show_progress
        from sass121.numerics import sweep
        from sass121.numerics.digest import DOMAIN
        from sass121.numerics.journal import Journal
        from sass121.numerics.plot import check_plot, write_plot
        from sass121.numerics.records import write_record

        functions, inputs = _select(**selection), inputs or DOMAIN
    if plot:
        check_plot(plot, functions)
        refuse_replacing_input(plot)
    with Journal() as journal:
        with show_progress() as progress:
            run = partial(sweep, inputs=inputs, arch=arch, progress=progress, journal=journal)
            reports = [_sweep_one(run, function, backend, against) for function in functions]
        _print(reports, as_json)
        if record:
            for report in reports:
                write_record(report, record)
        if plot:
            write_plot(reports, plot)
    return all(report.passed for report in reports)


@contextmanager
def _waking_gpu(backend: str) -> Iterator[None]:
    """The driver takes about as long to start as our imports do, so the two run side by side."""
    from sass121.chip import open_device
    from sass121.threads import Workers

    with Workers(1) as pool:
        if backend != "cpu":  # a failure here comes up again when the sweep needs the GPU
            pool.submit(lambda: open_device().wait())
        yield


def _sweep_one(
    run: Callable[..., "Report"], function: "Function", backend: str, against: str | None
) -> "Report":
    from sass121.numerics.runner import LackingFormError

    try:
        return run(function, backend, against=against)
    except LackingFormError:  # its report says that it was not run on a chip
        return run(function, "cpu", against=None if against in ("cpu", "gpu") else against)
    except KeyboardInterrupt:
        click.echo("interrupted: the same command will resume", err=True)
        raise


def _print(reports: list["Report"], as_json: bool) -> None:
    if as_json:
        print_json([report.to_json() for report in reports])
    else:
        from sass121.cli.sweep_display import print_reports

        print_reports(reports)


def _select(
    names: tuple[str, ...], cuda: tuple[str, ...], parity_only: bool, **fields: Any
) -> list["Function"]:
    from sass121.numerics import Function
    from sass121.numerics.catalog import select_functions
    from sass121.numerics.parity import without_reference

    if parity_only and (fields["reference"] or fields["bounds"]):
        raise click.UsageError("--parity-only takes no --reference and no --bound")
    functions = [function for name in names for function in select_functions(name)]
    functions += map(Function.from_cuda, cuda)
    changes = {name: value for name, value in fields.items() if value}
    changes |= {"is_right": None} if "reference" in changes else {}
    return [
        without_reference(f) if parity_only else f
        for f in (replace(f, **changes) for f in functions)
    ]
