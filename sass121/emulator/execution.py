"""One instruction on a wave, and a trial of all of a kernel's that finds what is not modelled."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sass121.bits import pack_words
from sass121.codec import Instruction
from sass121.cubin import read_cubin
from sass121.cubin.function import MAX_REGISTERS, Function
from sass121.cubin.writer import write_cubin
from sass121.emulator.grid import Grid
from sass121.emulator.machine.system import lacking_functions
from sass121.emulator.operation import ARITHMETIC, Operation, unmodelled
from sass121.emulator.registers import Fault, Unmodelled
from sass121.emulator.warps import WARP_SIZE
from sass121.emulator.wave import COLLECTIVE, FLOW, Wave
from sass121.fp.lanes import U32, constant
from sass121.isa.targets import RESERVED_REGISTERS, Target


def execute(wave: Wave, instruction: Instruction, is_everyone: bool = False) -> Operation:
    """For `wave.running`. `is_everyone` says that all other threads have exited."""
    mnemonic, op, control = instruction.mnemonic, Operation(instruction, wave), instruction.control
    wave.copies.wait(wave.running, control.wait_mask)
    guard = op.guard()
    wave.mask = wave.running if guard is None else wave.running & np.asarray(guard)
    is_whole = is_everyone and guard is None
    if wave.budgets is not None:
        _check_budgets(wave, instruction, wave.budgets)
    if wave.watch:
        wave.watch.unwritten.watch(op, partial(_mean, wave), mnemonic in FLOW, is_whole)
        if mnemonic in ARITHMETIC and instruction.address in wave.grid.image.collectives:
            wave.meet(wave.mask)
    else:
        _mean(wave, op)
    op.commit(None if is_whole else wave.mask)
    wave.cycles += control.stall
    return op


def _mean(wave: Wave, op: Operation) -> None:
    mnemonic = op.instruction.mnemonic
    if mnemonic in ARITHMETIC:
        ARITHMETIC[mnemonic](op)
    elif meaning := COLLECTIVE.get(mnemonic) or FLOW.get(mnemonic):
        meaning(op, wave)
    else:
        raise unmodelled(mnemonic)


def _check_budgets(wave: Wave, instruction: Instruction, budgets: np.ndarray) -> None:
    top = max((r.number + r.span for r in instruction.registers if r.file == "R"), default=0)
    if (is_short := wave.mask & (budgets[:, None] < top + RESERVED_REGISTERS)).any():
        lane = int(is_short.argmax())
        budget = wave.full(budgets[:, None]).flat[lane]
        raise Fault(
            f"R{top - 1} is beyond the {budget} registers that USETMAXREG left its warp", lane
        )


def _idle_wave(grid: Grid) -> Wave:
    """With no thread running, an instruction can fail only for what it is."""
    wave = Wave(grid, range(grid.geometry.ranks))
    wave.running = np.zeros_like(wave.running)
    wave.values |= {
        ("UR", n): constant(0, U32) for n in range(grid.target.constant_registers["UR"])
    }
    return wave


def refusal(grid: Grid, instruction: Instruction, wave: Wave | None = None) -> Unmodelled | None:
    """A thread's fault may come from a modifier that is not modelled: a better reason."""
    try:
        execute(wave or _idle_wave(grid), instruction)
    except Fault as fault:
        return fault if isinstance(fault, Unmodelled) else None
    return None


def lacking_for(word: int, target: Target) -> str | None:
    """What the emulator does not model of this instruction, if anything."""
    cubin = read_cubin(write_cubin([_alone(word, target)], target))
    grid = Grid(cubin, cubin.functions[0], (1, 1, 1), (WARP_SIZE, 1, 1), 0)
    with np.errstate(all="ignore"):
        refused = refusal(grid, grid.instruction(0))
    return refused.what if refused else None


def _alone(word: int, target: Target) -> Function:
    return Function(
        "k", pack_words([word]), parameters_offset=target.parameters_offset, registers=MAX_REGISTERS
    )


def lacking(grid: Grid) -> list[tuple[str, str]]:
    """All that the kernel's code has and the emulator does not model, each with its first place."""
    found: dict[str, int] = {}
    wave = _idle_wave(grid)
    for address in grid.image.addresses():
        for what in _lacks(wave, address):
            found.setdefault(what, address)
    places = [(what, grid.image.describe(address)) for what, address in found.items()]
    return places + [(what, "a call") for what in lacking_functions(wave)]


def _lacks(wave: Wave, address: int) -> Iterator[str]:
    grid = wave.grid
    try:
        instruction = grid.image.instruction(address)
    except Fault as fault:
        yield fault.what if isinstance(fault, Unmodelled) else "a word that does not decode"
        return
    if refused := refusal(grid, instruction, wave):
        yield refused.what
    for operand in instruction.operands:
        is_fixed = operand.name == "c" and all(r.is_constant for r in operand.registers)
        is_drivers = (
            is_fixed and not operand.bank and 0 <= operand.value < grid.kernel.parameters_offset
        )
        if is_drivers and not grid.banks[0].is_known[operand.value]:
            yield f"the driver's value at {operand.value:#x} of constant bank 0"
