"""Whatever the instruction, the control word that is written is the one that is stored."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sass121.codec import get_codec
from sass121.isa.control import REUSE_MASK
from sass121.isa.sampling import random_words

SCOREBOARDS = st.sampled_from([*range(6), 7])
TIMINGS = st.tuples(st.just(0), st.integers(0, 15)) | st.tuples(st.just(1), st.integers(1, 11))


def prefix(waits, read, write, bit_109, stall):
    mask = "".join(str(n) if waits >> n & 1 else "-" for n in range(6))
    boards = f"R{read}:W{write}".replace("7", "-")
    return f"[B{mask}:{boards}:{'Y-'[bit_109]}:S{stall:02}]"


@pytest.fixture(scope="module", params=["sm_121", "sm_90"])
def samples(request):
    codec, chance = get_codec(request.param), random.Random(0)
    forms = codec.table.forms()
    texts = [form.show(random_words(form, 1, chance)[0] & ~REUSE_MASK) for form in forms]
    bare = [codec.encode(text, checked=False) for text in texts]
    return codec, [
        (text, word, codec.form_of(word)) for text, word in zip(texts, bare, strict=True)
    ]


@settings(max_examples=40, deadline=None)
@given(waits=st.integers(0, 63), read=SCOREBOARDS, write=SCOREBOARDS, timing=TIMINGS)
def test_every_form_passes_any_legal_control_word_through(samples, waits, read, write, timing):
    codec, instructions = samples
    bit_109, stall = timing
    for text, bare, form in instructions:
        w = 0 if "nowait" in form.traits else waits
        r = 7 if "noread" in form.traits else read
        d = 7 if "nowrite" in form.traits else write
        expected = stall | bit_109 << 4 | d << 5 | r << 8 | w << 11
        word = codec.encode(f"{prefix(w, r, d, bit_109, stall)} {text}", checked=False)
        assert word == bare & ~(0x1FFFF << 105) | expected << 105, text
        assert codec.line(word).startswith(prefix(w, r, d, bit_109, stall))
