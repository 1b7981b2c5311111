"""The opcode space: which opcodes nvdisasm defines, and where the tables fall short of it."""

import random
from collections.abc import Iterable

from sass121.isa.model import OPCODE_FIELD
from sass121.probe.cover import random_opcode_words
from sass121.probe.oracle import Answer, Experiment

# Opcodes that differ only above these bits are one operation with other kinds of operand.
_OPERATION_MASK = 0x1FF
_WORDS_AN_OPCODE = 40
_WORDS_A_SIBLING = 150
_WORDS_A_STUBBORN_OPCODE = 4000


def find_opcodes() -> Experiment[dict[int, Answer]]:
    """A defined word of every opcode that has one, as far as random words can find it."""
    chance = random.Random(0)
    legal: set[int] = set()
    defined: dict[int, Answer] = {}

    def sample(opcodes: Iterable[int], count: int) -> Experiment[None]:
        wanted = [OPCODE_FIELD.place(opcode) for opcode in opcodes if opcode not in defined]
        answers = yield [word for base in wanted for word in random_opcode_words(base, count, chance)]
        for answer in answers:
            if answer.text is not None:
                legal.add(OPCODE_FIELD.extract(answer.word))
            if answer.is_defined:
                defined.setdefault(OPCODE_FIELD.extract(answer.word), answer)

    everything = range(1 << OPCODE_FIELD.width)
    yield from sample(everything, _WORDS_AN_OPCODE)
    operations = {opcode & _OPERATION_MASK for opcode in legal}
    yield from sample((o for o in everything if o & _OPERATION_MASK in operations), _WORDS_A_SIBLING)
    yield from sample(sorted(legal), _WORDS_A_STUBBORN_OPCODE)
    return dict(sorted(defined.items()))
