"""`sass121 decode`"""

import click

from sass121.bits import format_word, parse_word
from sass121.cli.common import arch_option, isa_option, json_option, print_json, write_output
from sass121.cli.lines import address_option, input_lines
from sass121.codec import get_codec
from sass121.errors import InstructionError, SourceError
from sass121.isa.control import Control


@click.command("decode")
@click.argument("words", metavar="[WORD]...", nargs=-1)
@arch_option()
@address_option
@click.option("--plain", is_flag=True, help="Print only nvdisasm's text, which may lose bits.")
@isa_option
@json_option
def command(words: tuple[str, ...], arch: str, address: int, plain: bool, as_json: bool) -> None:
    """Decode single words of 32 hex digits.

    With no WORD, each line of standard input is one. `encode` turns what is printed back into the
    word. A word that the tables do not know is printed as `.raw`, and the exit status is 1.
    """
    codec = get_codec(arch)
    results, errors = [], []
    for line in input_lines(words):
        word = None
        try:
            word = parse_word(line.text)
            text, lossless = codec.text(word, address), codec.line(word, address)
        except InstructionError as error:
            errors.append(line.error(str(error)))
            if word is None:
                continue
            text = lossless = f".raw 0x{format_word(word)}"
        control = str(Control.from_word(word))
        results.append(
            {"word": format_word(word), "control": control, "text": text, "lossless": lossless}
        )
    if as_json:
        print_json(results)
    else:
        write_output("-", "".join(f"{each['text' if plain else 'lossless']}\n" for each in results))
    if errors:
        raise SourceError(errors)
