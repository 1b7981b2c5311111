"""Reuse flags.

A flag keeps its operand's value in a cache, which has an entry for each operand slot and register
bank. The next read through that entry takes the kept value, if it names the same register.
"""

from collections.abc import Iterator

from sass121.bits import WORD_BYTES
from sass121.flow.registers import lowest_register
from sass121.hazards.code import Finding
from sass121.hazards.effects import banks_of
from sass121.hazards.timed_code import TimedCode
from sass121.isa.control import REUSE_MASK

_REACH = 256  # instructions; far more than any kept value lasts


def wrong_reuse(program: TimedCode) -> Iterator[Finding]:
    for index, word in enumerate(program.code.words):
        if word & REUSE_MASK:
            for bit, mask in program.effects[index].reuse_slots:
                if word >> bit & 1 and (finding := _judge(program, index, bit, mask)):
                    yield finding


def _judge(program: TimedCode, first: int, bit: int, mask: int) -> Finding | None:
    if program.controls[first].yields:
        return _useless(program, first, mask, "but yields, which loses the value")
    writer, may_last = None, True
    for index in range(first, min(first + _REACH, program.size - 1)):
        effects = program.effects[index]
        if effects.step.transfer:
            break
        writer = index if effects.writes & mask else writer
        may_last &= not program.controls[index].yields
        for slot, registers in program.effects[index + 1].reuse_slots:
            if slot == bit and registers & mask:
                if writer is None or not may_last:
                    return None
                return _stale(program, first, mask, writer, index + 1)
            may_last &= slot != bit or not banks_of(registers) & banks_of(mask)
    return _useless(program, first, mask, "but nothing reads it in that slot before a branch")


def _useless(program: TimedCode, index: int, mask: int, reason: str) -> Finding:
    register = lowest_register(mask)
    message = f"{program.quote(index)} flags {register} for reuse {reason}: drop .reuse"
    return program.finding("warning", "reuse", index, message, register=register)


def _stale(program: TimedCode, first: int, mask: int, writer: int, reader: int) -> Finding:
    register = lowest_register(mask & program.effects[writer].writes)
    message = (
        f"{program.quote(reader)} may take {register} from the reuse cache, which holds its value "
        f"from before {program.quote(writer)} wrote it: drop .reuse at {first * WORD_BYTES:#06x}"
    )
    return program.finding("error", "reuse", reader, message, first, register)
