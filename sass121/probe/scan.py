"""The opcode space: which opcodes nvdisasm defines."""

import random
from collections.abc import Iterable

from sass121.bits import set_bits
from sass121.isa.model import OPCODE_FIELD
from sass121.isa.sampling import random_words
from sass121.isa.table import Table
from sass121.probe.cover import random_opcode_words
from sass121.probe.flips import PROBED_MASK
from sass121.probe.oracle import Answer, Experiment, count_undefined, for_probing

# Opcodes that differ only above these bits are one operation with other kinds of operand.
_OPERATION_MASK = 0x1FF
_WORDS_AN_OPCODE = 24
_WORDS_A_SIBLING = 100
_WINDOW_BITS = 4
_REPAIR_STEPS = 6


def table_hints(table: Table) -> list[int]:
    """A word of each form, so that what a random search once found is not missed the next time."""
    return [word for form in table.forms() for word in random_words(form, 1, random.Random(0))]


def find_opcodes(hints: Iterable[int]) -> Experiment[dict[int, Answer]]:
    """A defined word of every opcode that has one. `hints` are words to try before random ones."""
    chance = random.Random(0)
    best: dict[int, Answer] = {}

    def keep_best(words: list[int]) -> Experiment[None]:
        for answer in (yield words):
            opcode = OPCODE_FIELD.extract(answer.word)
            if answer.text and (opcode not in best or _faults(answer) < _faults(best[opcode])):
                best[opcode] = answer

    def sample(opcodes: Iterable[int], count: int) -> list[int]:
        bases = (OPCODE_FIELD.place(opcode) for opcode in opcodes if opcode not in best)
        return [word for base in bases for word in random_opcode_words(base, count, chance)]

    everything = range(1 << OPCODE_FIELD.width)
    yield from keep_best(sample(everything, _WORDS_AN_OPCODE))
    yield from keep_best([for_probing(word) for word in hints])
    operations = {opcode & _OPERATION_MASK for opcode in best}
    siblings = [opcode for opcode in everything if opcode & _OPERATION_MASK in operations]
    yield from keep_best(sample(siblings, _WORDS_A_SIBLING))
    # An opcode with few legal words tends to share them with its siblings.
    borrowed = [
        OPCODE_FIELD.replace(answer.word, opcode)
        for known, answer in best.items()
        for opcode in everything[known & _OPERATION_MASK :: _OPERATION_MASK + 1]
        if opcode not in best
    ]
    yield from keep_best(borrowed)
    for _ in range(_REPAIR_STEPS):
        yield from keep_best([w for a in best.values() if _faults(a) for w in _repairs(a.word)])
    return {opcode: answer for opcode, answer in sorted(best.items()) if answer.is_defined}


def _faults(answer: Answer) -> int:
    return count_undefined(answer.text or "")


def _repairs(word: int) -> list[int]:
    """The word with each short run of bits at every value, and with each byte as RZ."""
    patterns = [p << bit for bit in set_bits(PROBED_MASK) for p in range(1, 1 << _WINDOW_BITS, 2)]
    zero_registers = [word | 0xFF << start & PROBED_MASK for start in range(16, 72, 8)]
    return [for_probing(w) for w in (*(word ^ p & PROBED_MASK for p in patterns), *zero_registers)]
