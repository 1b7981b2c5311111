"""`sass121 fit`: recover the arithmetic of MUFU and the matrix units from a chip's results."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from sass121.cli.common import (
    check_writable,
    input_name,
    json_option,
    print_json,
    write_output,
)
from sass121.errors import SassError
from sass121.files import read_bytes

if TYPE_CHECKING:
    from sass121.numerics.fit import Measurements, Solution, Verdict


def _use_model(context: click.Context, _: click.Parameter, path: str | None) -> None:
    if path is not None:
        from sass121.fp.fitted import read_model, use_model

        context.with_resource(use_model(read_model(path)))


model_option = click.option(
    "--model",
    metavar="FILE",
    expose_value=False,
    callback=_use_model,
    help="Model MUFU and the matrix units by FILE, from `fit solve`, not the shipped model.",
)
_measurements_argument = click.argument("source", metavar="[MEASUREMENTS]", required=False)


@click.group("fit")
def command() -> None:
    """Recover a unit's arithmetic from the chip's results."""


@command.command("measure")
@click.option("-o", "--output", required=True, metavar="FILE", help="Where to save the results.")
@click.option("--emulated", is_flag=True, help="Rehearse on the emulator, which follows --model.")
@model_option
def measure_command(output: str, emulated: bool) -> None:
    """Run the probes of MUFU and the matrix units on the GPU, and save the results."""
    from sass121.chip import open_device
    from sass121.isa.targets import DEFAULT_ARCH
    from sass121.numerics.fit import measure
    from sass121.numerics.fit.kernels import Chip, EmulatedChip

    check_writable(output)
    chip = EmulatedChip(DEFAULT_ARCH) if emulated else Chip(open_device())
    click.echo(f"measuring {chip.name} ({chip.arch})", err=True)
    write_output(output, measure(chip).to_bytes())


@command.command("solve")
@_measurements_argument
@click.option("-o", "--output", required=True, metavar="FILE", help="Where to save the model.")
@click.option("--inexact", is_flag=True, help="Save the model even if some forms differ from it.")
@json_option
def solve_command(source: str | None, output: str, inexact: bool, as_json: bool) -> None:
    """Fit a model to saved results, and check it.

    Needs no GPU. MEASUREMENTS is a file from `fit measure`, by default the shipped one of Hopper.
    """
    from sass121.fp.fitted import MATRIX_UNITS, shipped_model, use_model
    from sass121.numerics.fit import check_recorded, solve

    if output == "-":
        raise click.UsageError("the report takes standard output, so give the model a file name")
    measurements = _read(source)
    solution = solve(measurements)
    model, shipped = solution.model, shipped_model()
    with use_model(model):
        verdicts = check_recorded(measurements)
    exact = not any(verdict.differing for verdict in verdicts)
    if exact or inexact:
        write_output(output, model.to_json())
    as_shipped = model.mufu == shipped.mufu and all(
        model.rules(unit) == shipped.rules(unit) for unit in MATRIX_UNITS
    )
    if as_json:
        extras: dict[str, object] = {"same_as_shipped": as_shipped, "reported": model.reported}
        for unit, eliminations in solution.eliminations.items():
            extras[f"{unit.lower()}_candidates"] = {
                name: [step._asdict() for step in steps] for name, steps in eliminations.items()
            }
        print_json(_document(measurements, model.origin, verdicts) | extras)
    else:
        _print_solution(solution)
        _print_verdicts(measurements, model.origin, verdicts)
        click.echo(f"This model {'equals' if as_shipped else 'differs from'} the shipped one.")
    if not exact:
        fate = "was saved all the same" if inexact else "was not saved (--inexact saves it)"
        raise SassError(f"the model differs from the chip, and {fate}")


@command.command("check")
@_measurements_argument
@model_option
@json_option
def check_command(source: str | None, as_json: bool) -> None:
    """Compare a model with saved results.

    Needs no GPU. MEASUREMENTS is a file from `fit measure`, by default the shipped one of Hopper.
    """
    from sass121.fp.fitted import current_model
    from sass121.numerics.fit import check_recorded

    measurements = _read(source)
    verdicts = check_recorded(measurements)
    if as_json:
        print_json(_document(measurements, current_model().origin, verdicts))
    else:
        _print_verdicts(measurements, current_model().origin, verdicts)
    if wrong := sum(verdict.differing > 0 for verdict in verdicts):
        raise SassError(f"the model differs from the chip in {wrong} of {len(verdicts)} forms")


def _read(source: str | None) -> "Measurements":
    from sass121.numerics.fit.measurements import parse_measurements, read_measurements

    if source is None:
        return read_measurements()
    return parse_measurements(read_bytes(source), input_name(source))


def _document(
    measurements: "Measurements", fitted_on: str, verdicts: "Sequence[Verdict]"
) -> dict[str, object]:
    return {
        "device": measurements.device,
        "arch": measurements.arch,
        "model_fitted_on": fitted_on,
        "forms": [verdict._asdict() for verdict in verdicts],
    }


def _print_solution(solution: "Solution") -> None:
    for name, table in solution.model.mufu.items():
        shifts = ", ".join(map(str, table.shifts))
        click.echo(f"MUFU table {name}: {len(table.rows)} rows, shifts {shifts}, bias {table.bias}")
    for unit, eliminations in solution.eliminations.items():
        for name, steps in eliminations.items():
            click.echo(f"{unit} with {name} accumulators, candidate rules:")
            for step in steps:
                click.echo(f"  {step.family:<12}{step.before:>4} -> {step.after}")
            for field, value in vars(solution.model.rules(unit)[name]).items():
                click.echo(f"  {field} = {value}")
    for unit in solution.model.reported:
        click.echo(f"{unit} was not measured, and keeps the rules that others report.")


def _print_verdicts(
    measurements: "Measurements", fitted_on: str, verdicts: "Sequence[Verdict]"
) -> None:
    click.echo(f"Results of {measurements.device} against a model fitted on {fitted_on}:")
    width = max(22, *(len(verdict.form) for verdict in verdicts))
    click.echo(f"{'form':<{width}}{'results':>12}{'differing':>12}")
    for verdict in verdicts:
        first = f"  first at {verdict.first}" if verdict.first else ""
        click.echo(f"{verdict.form:<{width}}{verdict.results:>12,}{verdict.differing:>12,}{first}")
    if any(verdict.differing and not verdict.form.startswith("MUFU") for verdict in verdicts):
        click.echo("For matrices, the differing are counted in tiles of 128 results.")
