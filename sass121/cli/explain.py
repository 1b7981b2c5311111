"""`sass121 explain`"""

from typing import Any

import click

from sass121.bits import format_word, is_word, parse_word
from sass121.cli.common import arch_option, isa_option, json_option, print_json
from sass121.cli.lines import address_option, input_lines
from sass121.codec import Codec, Register, get_codec
from sass121.errors import InstructionError, SassError, SourceError
from sass121.isa.writer import opcode_text


@click.command("explain")
@click.argument("subject", metavar="TEXT_OR_WORD_OR_MNEMONIC", nargs=-1, required=True)
@arch_option()
@address_option
@isa_option
@json_option
def command(subject: tuple[str, ...], arch: str, address: int, as_json: bool) -> None:
    """Show an instruction's fields bit by bit, or the forms of a mnemonic."""
    codec = get_codec(arch)
    lines = input_lines([" ".join(subject)])
    if len(lines) != 1:
        raise SassError(f"explain takes one instruction, word or mnemonic, not {len(lines)}")
    text = lines[0].text
    try:
        report = _forms(codec, text.strip().upper()) or _fields(codec, text, address)
    except InstructionError as error:
        raise SourceError([lines[0].error(str(error), error.offset)]) from None
    if as_json:
        print_json(report)
    else:
        click.echo("\n".join(_form_lines(report) if "forms" in report else _field_lines(report)))


def _forms(codec: Codec, name: str) -> dict[str, Any] | None:
    """A mnemonic's forms, narrowed to those that have the modifiers written after it."""
    from sass121.codec.patterns import describe_form, modifier_names

    mnemonic, *modifiers = name.split(".")
    forms = [
        {"opcode": opcode_text(form.opcode), "pattern": describe_form(form)}
        for form in codec.table.forms_named(mnemonic)
        if modifier_names(form).issuperset(modifiers)
    ]
    return {"mnemonic": mnemonic, "arch": codec.arch, "forms": forms} if forms else None


def _fields(codec: Codec, text: str, address: int) -> dict[str, Any]:
    word = parse_word(text) if is_word(text) else codec.encode(text, address, checked=False)
    instruction = codec.decode(word, address)
    return {
        "word": format_word(word),
        "arch": codec.arch,
        "instruction": str(instruction),
        "reads": [_name(register) for register in instruction.registers if register.is_read],
        "writes": [_name(register) for register in instruction.registers if register.is_written],
        "fields": [
            {
                "bits": str(bits),
                "width": bits.width,
                "name": name,
                "value": bits.extract(word),
                "shown": shown,
            }
            for name, bits, shown in codec.fields(word, address)
        ],
    }


def _name(register: Register) -> str:
    file, first, last = register.file, register.number, register.number + register.span - 1
    return f"{file}{first}" if first == last else f"{file}{first}..{file}{last}"


def _form_lines(report: dict[str, Any]) -> list[str]:
    rows = [f"{form['opcode']:>4}  {form['pattern']}" for form in report["forms"]]
    return [
        *rows,
        "",
        "(...) may be left out; <...> is a choice; - ~ ! |x| show what an operand allows.",
    ]


def _field_lines(report: dict[str, Any]) -> list[str]:
    rows = [("bits", "value", "field", "shown as")]
    for field in report["fields"]:
        width, value = field["width"], field["value"]
        digits = f"{value:0{width}b}" if width <= 8 else f"{value:#x}"
        rows.append((field["bits"], digits, field["name"], field["shown"]))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    uses = [f"{role}: {', '.join(report[role]) or 'nothing'}" for role in ("reads", "writes")]
    return [f"{report['word']}  {report['instruction']}", "", *table, "", *uses]
