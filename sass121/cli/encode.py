"""`sass121 encode`"""

import click

from sass121.bits import format_word
from sass121.cli.common import arch_option, isa_option, json_option, print_json, write_output
from sass121.cli.lines import address_option, input_lines
from sass121.codec import get_codec
from sass121.errors import InstructionError, SourceError


@click.command("encode")
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@arch_option()
@address_option
@click.option("--unchecked", is_flag=True, help="Allow what has an encoding but would fault.")
@isa_option
@json_option
def command(
    texts: tuple[str, ...], arch: str, address: int, unchecked: bool, as_json: bool
) -> None:
    """Encode single instructions.

    With no TEXT, each line of standard input is one. An instruction with no control prefix gets
    the longest stall and no scoreboards.
    """
    codec = get_codec(arch)
    results, errors = [], []
    for line in input_lines(texts):
        try:
            word = codec.encode(line.text, address, checked=not unchecked)
            results.append({"text": line.text.strip(), "word": format_word(word)})
        except InstructionError as error:
            errors.append(line.error(str(error), error.offset))
    if errors:
        raise SourceError(errors)
    if as_json:
        print_json(results)
    else:
        write_output("-", "".join(f"{result['word']}\n" for result in results))
