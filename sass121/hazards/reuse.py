"""Reuse flags. One keeps its operand's value for the next read of that register in that slot."""

from collections.abc import Iterator

from sass121.bits import WORD_BYTES
from sass121.hazards.code import Finding
from sass121.hazards.effects import lowest_register
from sass121.hazards.program import Program
from sass121.isa.control import REUSE_MASK


def wrong_reuse(program: Program) -> Iterator[Finding]:
    for index, word in enumerate(program.code.words):
        if word & REUSE_MASK:
            for bit, mask in program.effects[index].reuse_slots:
                if word >> bit & 1 and (finding := _judge(program, index, bit, mask)):
                    yield finding


def _judge(program: Program, index: int, bit: int, mask: int) -> Finding | None:
    if program.controls[index].yields:
        register = lowest_register(mask)
        message = (
            f"{program.quote(index)} flags {register} for reuse but yields, "
            "which loses the value: drop the flag or the Y"
        )
        return program.finding("warning", "reuse", index, message, register=register)
    stale = _stale_read(program, index, bit, mask)
    if stale is None:
        return None
    reader, writer = stale
    register = lowest_register(mask & program.effects[writer].writes)
    message = (
        f"{program.quote(reader)} may take {register} from the reuse cache, which holds its value "
        f"from before {program.quote(writer)} wrote it: drop .reuse at {index * WORD_BYTES:#06x}"
    )
    return program.finding("error", "reuse", reader, message, index, register)


def _stale_read(program: Program, first: int, bit: int, mask: int) -> tuple[int, int] | None:
    """The next reader in the slot and a writer before it, if the kept value lasts that long."""
    writer = None
    for index in range(first, program.size - 1):
        effects = program.effects[index]
        if effects.transfer or program.controls[index].yields:
            break
        if effects.writes & mask:
            writer = index
        for slot, registers in program.effects[index + 1].reuse_slots:
            if slot == bit:
                return (index + 1, writer) if writer is not None and registers & mask else None
    return None
