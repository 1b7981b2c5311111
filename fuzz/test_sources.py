"""The shortcut for plain lines must give what the grammar gives."""

from hypothesis import given, settings

from fuzz.test_instructions import codecs, damaged, randoms, some_words
from sass121.asm import build
from sass121.asm.plain import PlainLines
from sass121.errors import SassError


def words_of(line, arch):
    try:
        source = f"NOP\nhere: NOP\n{line}"
        return build(source, arch, fragment=True, check=False).functions[0].words[2:]
    except SassError as refusal:
        return str(refusal)


@settings(max_examples=settings().max_examples // 10)
@given(codecs, randoms)
def test_the_shortcut_for_plain_lines_equals_the_grammar(codec, random):
    branches = ["BRA here", "@P0 BRA `(HERE) ;", "BRA 0x0 ; .mark m", "MOV R4, `(here)"]
    branches += ["BSSY B0, `(.L_end)", "RET.REL.NODEC R4 `(.L_start)", "BRX R4 -0x10"]
    lines = [f"[B------:R-:W-:-:S05] {random.choice(branches)}"]
    for line in (*lines, *map(codec.line, some_words(codec, random))):
        for text in (random.choice([line, line.lower()]), damaged(line, random).replace("\n", " ")):
            if text.strip() and PlainLines(codec).read(text.replace("\u2212", "-")):
                # A label on its line sends an instruction through the grammar.
                assert words_of(text, codec.arch) == words_of(f"own: {text}", codec.arch), text
            else:
                assert text not in (line, line.lower()) or isinstance(
                    words_of(text, codec.arch), str
                )
