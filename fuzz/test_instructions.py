"""Properties of the codec, the instruction parser and the table reader."""

import re
from contextlib import suppress
from functools import cache

from hypothesis import given
from hypothesis import strategies as st

from sass121 import SassError
from sass121.codec import Codec, get_codec
from sass121.isa.control import Control
from sass121.isa.lint import lint_entries
from sass121.isa.sampling import random_words
from sass121.isa.table import TableFile, shipped_files, vocabulary
from sass121.syntax.instruction import parse_instruction, parse_whole

TOKEN = re.compile(r"\w+|\s+|\S")
PIECES = (*"[]{}()|,.;@!-~+`=: \t\n\0\u2212", "RZ", "P7", "0x", "1e400", "9" * 30, ".reuse", "QNAN")
codecs = st.sampled_from(["sm_121", "sm_90"]).map(get_codec)
randoms = st.randoms(use_true_random=True)


@cache
def forms(codec):
    return codec.table.forms()


def some_words(codec, random):
    control = Control(yields=False, stall=random.randint(1, 11)).bits
    return [random_words(form, 1, random)[0] | control for form in random.sample(forms(codec), 20)]


def damaged(text, random):
    tokens = TOKEN.findall(text)
    for _ in range(random.randint(1, 2)):
        at = random.randrange(len(tokens) + 1)
        tokens[at : at + random.randint(0, 1)] = random.choices(
            [*PIECES, *tokens], k=random.randint(0, 1)
        )
    return "".join(tokens)


@given(codecs, randoms, st.integers(0, 1 << 20).map(lambda n: 16 * n))
def test_the_lossless_form_gives_any_word_back(codec, random, address):
    for word in some_words(codec, random):
        for changed in (word, word ^ 1 << random.randrange(128)):
            try:
                line = str(codec.decode(changed, address))
            except SassError:
                assert changed != word
            else:
                assert codec.encode(line, address, checked=False) == changed
                assert codec.encode(line.lower(), address, checked=False) == changed


@given(codecs, randoms)
def test_fields_cover_every_bit(codec, random):
    for word in some_words(codec, random):
        assert {bit for field in codec.fields(word) for bit in field.bits.positions} == {
            *range(128)
        }


@given(codecs, randoms)
def test_damaged_text_is_refused_or_makes_a_valid_word(codec, random):
    for word in some_words(codec, random):
        text = damaged(codec.line(word), random)
        try:
            encoded = codec.encode(text, checked=False)
        except SassError as refusal:
            assert 0 <= refusal.offset <= len(text)
        else:
            assert codec.decode(encoded).mnemonic in text.upper()


@given(codecs, randoms)
def test_parsing_by_pieces_equals_parsing_the_whole_line(codec, random):
    def outcome(parse, text):
        try:
            return parse(text)
        except SassError as refusal:
            return str(refusal)

    for word in some_words(codec, random):
        line = codec.line(word).partition(" {")[0]
        for text in (line, damaged(line, random)):
            assert outcome(parse_instruction, text) == outcome(parse_whole, text)


@given(codecs, st.text())
def test_any_text_is_refused_or_names_an_instruction(codec, text):
    with suppress(SassError):
        assert codec.decode(codec.encode(text)).mnemonic in text.upper()


@given(randoms)
def test_a_damaged_table_is_refused_or_works(random):
    block = random.choice(
        re.findall(r"op .*\n  .*", random.choice(shipped_files()).text) or ["op A\n  001"]
    )
    file = TableFile("damaged.isa", damaged(block, random))
    with suppress(SassError):
        codec = Codec("sm_121", [file, vocabulary()])
        for form in [] if lint_entries(codec.table, [file]) else codec.table.forms():
            word = random_words(form, 1, random)[0] | Control(yields=False, stall=1).bits
            assert codec.encode(str(codec.decode(word)), checked=False) == word
