import re
from random import Random

import pytest

from sass121 import SassError
from sass121.codec import Codec
from sass121.isa.control import Control
from sass121.isa.sampling import random_words
from sass121.isa.table import shipped_files
from sass121.isa.targets import TIMED_TAGS

REGISTERS = ("0", "1", "2", "4", "6", "7", "8", "62", "63", "252", "254", "255", "256", "1a")
INTEGERS = ("0", "1", "4", "10", "ff", "100", "8000", "7fffff", "800000", "ffffffff", "100000000")


def outcome(codec, text):
    try:
        return codec.encode(text)
    except SassError:
        return None


def with_other_numbers(text, chance):
    def other(match):
        choices = INTEGERS if match[1] == "0x" else REGISTERS
        return match[1] + (chance.choice(choices) if chance.random() < 0.3 else match[2])

    return re.sub(r"(\bU?[RP]|0x)([0-9a-f]+)\b", other, text)


def assert_lines_lose_nothing(quick, plain, *words):
    for word in words:
        try:
            line = quick.line(word)
        except SassError:
            continue
        assert plain.encode(line, checked=False) == word, line


@pytest.mark.parametrize("arch", TIMED_TAGS)
def test_the_shortcut_changes_no_word_and_no_refusal(arch, monkeypatch):
    quick, plain, chance = Codec(arch, shipped_files()), Codec(arch, shipped_files()), Random(0)
    monkeypatch.setattr(plain._templates, "learn", lambda *_: None)
    shortcuts = 0
    forms = plain.table.forms()[::4]
    for form in forms:
        for word in random_words(form, 1, chance):
            try:
                text = plain.text(Control().apply(word))
            except SassError:
                continue
            # Register 0 is aligned for every span, so a template is learnt from the first.
            aligned = re.sub(r"\b(U?R)\d+\b", r"\g<1>0", text)
            for variant in (aligned, *(with_other_numbers(aligned, chance) for _ in range(4))):
                shortcuts += quick._templates.encode(variant) is not None
                word = outcome(quick, variant)
                assert word == outcome(plain, variant), variant
                if word:
                    assert_lines_lose_nothing(
                        quick, plain, word, word ^ 1 << chance.randrange(12, 105)
                    )
    assert shortcuts > len(forms)
