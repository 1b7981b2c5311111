"""`sass121 qualify`: everything that this machine can prove, in one run."""

import json
from typing import TYPE_CHECKING, Any

import click

from sass121.cli.common import check_writable, json_option, print_json, write_output

if TYPE_CHECKING:
    from sass121.qualify.running import Result


@click.command("qualify")
@click.option("--quick", is_flag=True, help="Sample, and take under a minute.")
@click.option("-o", "--output", metavar="RECEIPT.json", help="Write the receipt to this file.")
@click.option("--only", multiple=True, metavar="PATTERN", help="Run only these, as 'sweep mufu.*'.")
@json_option
def command(quick: bool, output: str | None, only: tuple[str, ...], as_json: bool) -> None:
    """Check the tables, the examples, the emulator and every sweep, and profile the GPU.

    With no GPU, the emulator and a chip's shipped records stand in where they can.
    """
    from sass121.qualify.plan import qualify

    if output:
        check_writable(output)
    receipt = qualify(quick, only, _show_progress)
    if output and not (output == "-" and as_json):
        write_output(output, json.dumps(receipt, indent=1, allow_nan=False) + "\n")
    if as_json:
        print_json(receipt)
    elif output != "-":
        _print_summary(receipt)
    if not receipt["passed"]:
        raise click.exceptions.Exit(1)


def _show_progress(result: "Result") -> None:
    click.echo(f"{result.outcome.status:8} {result.name}: {result.outcome.reason}", err=True)


def _print_summary(receipt: dict[str, Any]) -> None:
    for item in receipt["items"]:
        if item["status"] == "failed":
            click.echo(f"FAILED {item['name']}: {item['reason']}")
    chip = receipt["chip"]
    place = f"on {chip['name']} ({chip['arch']})" if chip else "with no GPU"
    counts = ", ".join(f"{count} {status}" for status, count in receipt["counts"].items())
    click.echo(f"{counts}, {place}, in {receipt['seconds']:.0f} s")
