"""The codec against nvdisasm, in both directions. `sass121 probe scan` is the long run."""

import random

import pytest

from sass121.codec import get_codec
from sass121.probe.differential import compare, words_over_forms, words_over_opcodes

pytestmark = pytest.mark.parametrize("arch", ["sm_121", "sm_90"])


def test_random_words_of_every_opcode(arch):
    codec = get_codec(arch)
    comparison = compare(codec, words_over_opcodes(codec.table.opcodes, 30, random.Random(121)))
    assert comparison.defined > 8000
    assert comparison.findings == []


def test_random_words_of_every_form(arch):
    codec = get_codec(arch)
    comparison = compare(codec, words_over_forms(codec, 8, random.Random(121)))
    assert comparison.defined == comparison.words
    assert comparison.findings == []
