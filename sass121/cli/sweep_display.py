"""What `sass121 sweep` shows in a terminal."""

from collections.abc import Sequence

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sass121.numerics.accuracy import Accuracy, Faults, Worst
from sass121.numerics.parity import Mismatch, Parity
from sass121.numerics.report import Report, format_bits, format_float, format_range

_KIND_NAMES = {
    "nan": "NaN inputs",
    "infinity": "infinite inputs",
    "zero": "zero inputs",
    "subnormal": "subnormal inputs",
    "undefined": "undefined results",
    "overflow": "overflowing results",
    "underflow": "subnormal or zero results",
    "ordinary": "all the rest",
}


def print_reports(reports: Sequence[Report]) -> None:
    """One table for all. The details follow for a single function, and for any that failed."""
    console = Console(highlight=False, markup=False, width=200)
    for device, arch in dict.fromkeys((r.origin.device, r.origin.arch) for r in reports):
        click.echo(f"{arch} on {device}")
    console.print(_table(reports))
    for report in reports:
        lines = _details(report) if len(reports) == 1 or not report.passed else []
        lines += [f"note: {note}" for note in report.notes]
        if lines:
            click.echo("\n  ".join([f"\n{report.function.name}", *lines]))


def _table(reports: Sequence[Report]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name in (
        "function",
        "inputs",
        "max ulp",
        "worst input",
        "misrounded",
        "accuracy",
        "parity",
    ):
        table.add_column(name, justify="left" if name == "function" else "right")
    for report in reports:
        fields, accuracy, parity = report.to_json(), report.accuracy, report.parity
        is_written = not report.unwritten.count
        table.add_row(
            report.function.name,
            _count(report.inputs),
            "-" if fields["max_ulp"] is None else _error(fields["max_ulp"]),
            fields["worst_input"] or "-",
            f"{accuracy.misrounded:,}" if accuracy else "-",
            _verdict(is_written and (accuracy.passed if accuracy else None)),
            _verdict(parity.passed if parity else None),
        )
    return table


def _verdict(passed: bool | None) -> Text:
    return Text("-") if passed is None else Text("pass", "green") if passed else Text("FAIL", "red")


def _count(inputs: int) -> str:
    return (
        f"2^{inputs.bit_length() - 1}"
        if inputs > 256 and inputs.bit_count() == 1
        else f"{inputs:,}"
    )


def _error(error: float) -> str:
    return f"{error:.4f}" if 0.01 <= error < 1e4 or error == 0 else f"{error:.4e}"


def _details(report: Report) -> list[str]:
    lines = []
    if report.unwritten.count:
        lines.append(f"FAIL: never written: {_faults(report.unwritten)}")
        lines.append("  a snippet must write y on every path, and end with no EXIT")
    lines += _describe_accuracy(report.accuracy) if report.accuracy else []
    lines += describe_parity(report.parity) if report.parity else []
    return [
        *lines,
        f"digest {report.digest:016x}, code {report.origin.code}, {report.seconds:.2f} s",
    ]


def _describe_accuracy(accuracy: Accuracy) -> list[str]:
    if not accuracy.kinds:
        return [f"wrong results: {_faults(Faults(accuracy.misrounded, accuracy.first_wrong))}"]
    lines = [f"largest {metric} error: {_worst(worst)}" for metric, worst in accuracy.worst.items()]
    for bound, worst, passed in accuracy.checks:
        source = f" ({bound.source})" if bound.source else ""
        found = f", with {_worst(worst)}" if worst and (bound.interval or not passed) else ""
        lines.append(f"bound {bound}{source}: {_verdict(passed)}{found}")
    for name, kind in accuracy.kinds.items():
        if kind.inputs:
            lines.append(f"{_KIND_NAMES[name]:<26}{kind.inputs:>14,}  wrong: {_faults(kind.wrong)}")
    return [*lines, f"near-ties settled in high precision: {accuracy.settled:,}"]


def _faults(faults: Faults) -> str:
    return (
        f"{faults.count:,}, the first at {_input(faults.first)}"
        if faults.first is not None
        else "none"
    )


def _input(bits: int) -> str:
    return f"{format_bits(bits)} ({format_float(bits)})"


def _worst(worst: Worst) -> str:
    return f"{_error(worst.error)} at {_input(worst.input)}, giving {format_float(worst.output)}"


def describe_parity(parity: Parity) -> list[str]:
    head = f"parity with {parity.against}"
    if parity.passed:
        return [f"{head}: no mismatch in {_count(parity.inputs)} inputs"]
    first = format_range(parity.differing[0])
    lines = [f"FAIL: {head}: {len(parity.differing)} block(s) differ, the first {first}"]
    unknown = "  no input can be named: the stored results cannot be made again here"
    return lines + ([_mismatch(mismatch) for mismatch in parity.mismatches] or [unknown])


def _mismatch(mismatch: Mismatch) -> str:
    line = f"  at {_input(mismatch.input)}"
    if mismatch.ours is not None:
        line += f": {format_bits(mismatch.ours)} against {format_bits(mismatch.theirs)}"
    return f"{line}, if it is the only one in its block" if mismatch.is_inferred else line
