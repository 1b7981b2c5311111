"""`sass121 golden`: check and record golden words."""

from itertools import groupby
from typing import TYPE_CHECKING

import click

from sass121.bits import format_word
from sass121.cli.common import (
    arch_option,
    defines_option,
    input_name,
    isa_option,
    json_option,
    print_json,
    refuse_overwrite,
    write_output,
)
from sass121.files import allow_replacing, decode_text, read_bytes

if TYPE_CHECKING:
    from sass121.golden.nak import NakReport
    from sass121.golden.words import WordsReport

_HEAD_BYTES = 1 << 20


@click.group("golden")
def command() -> None:
    """Check or record golden words."""


@command.command()
@click.argument("files", nargs=-1, metavar="[FILE]...")
@arch_option()
@click.option("--ignore-control", is_flag=True, help="Compare all but the control bits.")
@isa_option
@json_option
def check(files: tuple[str, ...], arch: str, ignore_control: bool, as_json: bool) -> None:
    """Encode each instruction of golden files, and compare all 128 bits with its word.

    With no FILE, check the shipped golden words, and compare the tables with Mesa NAK's records.
    --arch is for files that have no `# target:` line.
    """
    from sass121.golden.nak import check_nak
    from sass121.golden.words import WordsReport, check_shipped_words, read_cases

    words = WordsReport() if files else check_shipped_words(ignore_control)
    for name in files:
        words.add(read_cases(decode_text(read_bytes(name)), input_name(name), arch), ignore_control)
    nak = None if files else check_nak()
    passed = words.passed and (nak is None or nak.passed)
    if as_json:
        print_json({**words.to_json(), "nak": nak and nak.to_json(), "passed": passed})
    else:
        _print_words(words)
        if nak:
            _print_nak(nak)
    if not passed:
        raise click.exceptions.Exit(1)


@command.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("-o", "--output", default="-", metavar="OUT", help="Write to OUT.")
@click.option("--distinct", is_flag=True, help="Keep one of the words that differ only in values.")
@arch_option(default=None)
@defines_option
@isa_option
def record(
    files: tuple[str, ...], output: str, distinct: bool, arch: str | None, defines: dict[str, str]
) -> None:
    """Write a golden file, with nvdisasm as the judge of each word's text.

    FILE is CUDA (.cu), PTX (.ptx) or probes (.probe) for NVIDIA's compiler; a cubin, fatbin or
    library; the output of cuobjdump -sass or nvdisasm -hex; a list of words; or SASS source.
    """
    from sass121.golden.record import lists_words
    from sass121.golden.record import record as record_one

    parts = []
    for name in files:
        data = read_bytes(name)
        if lists_words(decode_text(data[:_HEAD_BYTES])):
            allow_replacing(name)
        else:
            refuse_overwrite(output, name)
        parts.append(record_one(data, input_name(name), arch, distinct, defines))
    write_output(output, "\n".join(parts))


def _print_words(report: "WordsReport") -> None:
    for mismatch in report.mismatches:
        click.echo(mismatch.diagnostic, err=True)
    matched = report.words - len(report.mismatches)
    files = f"{report.files} file{'s' * (report.files != 1)}"
    click.echo(f"{matched} of {report.words} golden words match, in {files}")


def _print_nak(report: "NakReport") -> None:
    groups = [
        list(g) for _, g in groupby(report.disagreements, lambda d: (d.subject, d.is_settled))
    ]
    unsettled = sum(not first.is_settled for first, *_ in groups)
    click.echo(
        f"NAK: {report.fields} fields in {report.forms} forms of {report.operations} operations;"
        f" {len(groups) - unsettled} disagreements settled by nvdisasm, {unsettled} unsettled"
    )
    for first, *_ in groups:
        word = format_word(first.claim.word)
        if first.ruling and first.is_settled:
            click.echo(f"  {first.subject}: {first.ruling.finding}")
            click.echo(f"      {word}  nvdisasm: {first.ruling.nvdisasm or 'rejected'}")
        else:
            click.echo(
                f"sass121: error: {first.subject}: NAK says {first.claim.says},"
                f" but the tables read {word} as {first.tables or 'no instruction'}",
                err=True,
            )
