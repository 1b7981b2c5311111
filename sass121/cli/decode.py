"""`sass121 decode`"""

import click

from sass121.bits import format_word
from sass121.cli.common import arch_option, isa_option, json_option, print_json, write_output
from sass121.cli.lines import address_option, all_lines
from sass121.codec import get_codec
from sass121.errors import Diagnostic, InstructionError, SourceError
from sass121.isa.control import Control
from sass121.syntax.words import read_words


@click.command("decode")
@click.argument("words", metavar="[WORD]...", nargs=-1)
@arch_option()
@address_option
@click.option("--plain", is_flag=True, help="Print only nvdisasm's text, which may lose bits.")
@isa_option
@json_option
def command(words: tuple[str, ...], arch: str, address: int, plain: bool, as_json: bool) -> None:
    """Decode words: 32 hex digits, cuobjdump's two halves, or the elements of a C array.

    With no WORD, they come from standard input. `encode` turns what is printed back into the
    word. A word that the tables do not know is printed as `.raw`, and the exit status is 1.
    """
    codec = get_codec(arch)
    results, errors = [], []
    for found in read_words(all_lines(words)):
        if isinstance(found, Diagnostic):
            errors.append(found)
            continue
        word, line = found
        try:
            text, lossless = codec.text(word, address), codec.line(word, address)
        except InstructionError as error:
            errors.append(line.error(str(error)))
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
