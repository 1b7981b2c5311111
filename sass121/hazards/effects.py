"""All that matters about one instruction for its timing, with sets of registers as bit masks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sass121.codec.instruction import Instruction, Operand, Register
from sass121.hazards.latencies import GUARD, Model
from sass121.hazards.units import Unit
from sass121.isa.control import SCOREBOARDS
from sass121.isa.model import Form

# Convergence barriers have a scoreboard of their own in hardware, and so no place here.
_FIRST_BIT = {"P": 0, "UP": 8, "R": 16, "UR": 336}
GENERAL_REGISTERS = (1 << _FIRST_BIT["UR"]) - (1 << _FIRST_BIT["R"])
GROUP_COUNTER = SCOREBOARDS  # gsb0 is counted as one more scoreboard
_ACCUMULATOR = 2  # among the general registers that a tensor instruction reads
_ENDS = ("EXIT", "KILL")
_JUMPS = ("BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU")
_BRANCH_CONDITIONS = {"DIV", "CONV"}


class Access(NamedTuple):
    mask: int
    file: str
    role: str
    is_write: bool


class Drain(NamedTuple):
    """A wait that an instruction's operands ask for."""

    emptied: int  # a mask of scoreboards
    counter: int = 0
    allowed: int | None = None  # how many may stay in flight on `counter`


@dataclass(slots=True)
class Effects:
    unit: Unit
    form: Form | None = None  # None for a word that the tables do not know
    opcode: str = ""  # with its modifiers
    never_runs: bool = False  # `@!PT`
    guard: int = 0  # the predicate's bit, negative for `@!`; 0 for none
    accesses: tuple[Access, ...] = ()
    reads: int = 0
    writes: int = 0
    late_reads: int = 0
    timed: tuple[Access, ...] = ()  # those that only stalls protect
    timed_reads: int = 0
    timed_writes: int = 0
    read_horizon: int = 0
    write_horizon: int = 0
    transfer: str | None = None  # "jump", "call", "return" or "end"
    falls_through: bool = True
    is_indirect: bool = False
    drain: Drain | None = None
    ends_group: bool = False  # it counts on gsb0
    register_limit: int = 0  # the count that a USETMAXREG asks for
    reuse_slots: tuple[tuple[int, int], ...] = ()  # a flag's bit, and its operand's registers
    misaligned: tuple[tuple[Register, int], ...] = ()  # with the alignment that each lacks

    def forbids(self, trait: str) -> bool:
        return self.form is not None and trait in self.form.traits


def mask_of(register: Register) -> int:
    return (1 << register.span) - 1 << _FIRST_BIT[register.file] + register.number


def highest_register(mask: int) -> str:
    bit = mask.bit_length() - 1
    file = [file for file, first in _FIRST_BIT.items() if first <= bit][-1]
    return f"{file}{bit - _FIRST_BIT[file]}"


def lowest_register(mask: int) -> str:
    return highest_register(mask & -mask)


def general_registers_from(number: int) -> int:
    return GENERAL_REGISTERS & -(1 << _FIRST_BIT["R"] + number)


def effects_of(instruction: Instruction, form: Form, model: Model) -> Effects:
    unit = model.units.find(instruction.mnemonic, instruction.modifiers)
    effects = Effects(unit, form, ".".join((instruction.mnemonic, *instruction.modifiers)))
    if _is_false(instruction.guard):
        effects.never_runs = True
        return effects
    accesses = list(_accesses(instruction, unit))
    for register in instruction.guard.registers:
        if not register.is_constant:
            bit = mask_of(register)
            effects.guard = -bit if instruction.guard.inverted else bit
            accesses.append(Access(bit, register.file, GUARD, False))
    _sort_accesses(effects, accesses, model)
    _describe_transfer(effects, instruction)
    if "DEPBAR" in (instruction.mnemonic, *instruction.modifiers):
        effects.drain = None if effects.guard else _drain_of(instruction)
    if instruction.mnemonic == "USETMAXREG":
        effects.register_limit = instruction.operands[-1].value
    if unit.timing == "group":
        effects.ends_group = instruction.text.endswith("gsb0")
    effects.reuse_slots = tuple(
        (operand.reuse_bit, mask_of(register))
        for operand in instruction.operands
        if operand.reuse_bit is not None
        for register in operand.registers[:1]
        if not register.is_constant
    )
    effects.misaligned = tuple(
        (register, alignment)
        for register in instruction.registers
        if register.span > 1 and register.file in ("R", "UR")
        if register.number % (alignment := 4 if register.span > 2 else 2)
    )
    return effects


def _is_false(predicate: Operand) -> bool:
    return predicate.inverted and all(register.is_constant for register in predicate.registers)


def _accesses(instruction: Instruction, unit: Unit) -> Iterator[Access]:
    named = [(r, op.kind == "constant") for op in instruction.operands for r in op.registers]
    sources = 0
    for register, in_constant in (*named, *((r, False) for r in instruction.implicit)):
        is_source = register.is_read and register.file == "R"
        if not register.is_constant and register.file in _FIRST_BIT:
            if in_constant and register.file == "UR":
                parts = [(mask_of(register), ".bank")]
            elif unit.matrix and is_source and sources == _ACCUMULATOR:
                parts = [(mask_of(register), ".c")]
            elif unit.halves and register.span == 2 and register.file == "R":
                low = mask_of(register._replace(span=1))
                parts = [(low, ".low"), (low << 1, ".high")]
            else:
                parts = [(mask_of(register), "")]
            for mask, part in parts:
                if register.is_read:
                    yield Access(mask, register.file, unit.name + part, False)
                if register.is_written:
                    yield Access(mask, register.file, unit.name + part, True)
        sources += is_source


def _sort_accesses(effects: Effects, accesses: list[Access], model: Model) -> None:
    """Tell those that need scoreboards from those that need stalls."""
    unit = effects.unit
    timed = []
    for access in accesses:
        mask, file, role, is_write = access
        if is_write:
            effects.writes |= mask
        else:
            effects.reads |= mask
            if file in unit.late:
                effects.late_reads |= mask
        horizon = model.horizon(file, role, is_write) if unit.needs_stalls else 0
        if horizon <= 1:
            continue
        timed.append(access)
        if is_write:
            effects.timed_writes |= mask
            effects.write_horizon = max(effects.write_horizon, horizon)
        else:
            effects.timed_reads |= mask
            effects.read_horizon = max(effects.read_horizon, horizon)
    effects.accesses, effects.timed = tuple(accesses), tuple(timed)


def _describe_transfer(effects: Effects, instruction: Instruction) -> None:
    mnemonic, modifiers = instruction.mnemonic, instruction.modifiers
    if mnemonic in _ENDS or (mnemonic == "BPT" and "TRAP" in modifiers):
        effects.transfer = "end"
    elif mnemonic in _JUMPS:
        effects.transfer = "jump"
    elif mnemonic in ("CALL", "RET"):
        effects.transfer = "call" if mnemonic == "CALL" else "return"
    else:
        return
    conditions = [
        operand
        for operand in instruction.operands
        for register in operand.registers
        if register.file in ("P", "UP") and (operand.inverted or not register.is_constant)
    ]
    is_conditional = conditions or _BRANCH_CONDITIONS.intersection(modifiers)
    effects.falls_through = bool(effects.guard or is_conditional)
    effects.is_indirect = mnemonic != "BRA" and any(
        register.file in ("R", "UR") for op in instruction.operands for register in op.registers
    )


def _drain_of(instruction: Instruction) -> Drain:
    """DEPBAR and WARPGROUP.DEPBAR: `SB1, 0x2` lets two stay in flight, and `{3,0}` none."""
    counter, allowed, emptied = 0, None, 0
    for operand in instruction.operands:
        if not operand.is_shown:
            continue
        if operand.text.startswith("{"):
            emptied = sum(1 << int(digit) for digit in operand.text if digit.isdigit())
        elif operand.text.startswith("SB"):
            counter = int(operand.text[2:])
        elif operand.text == "gsb0":
            counter = GROUP_COUNTER
        elif operand.kind == "integer":
            allowed = operand.value
    return Drain(emptied, counter, allowed if counter <= GROUP_COUNTER else None)
