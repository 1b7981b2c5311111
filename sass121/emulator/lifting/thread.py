"""The registers of one thread in each lane, and the instructions that need nothing else."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sass121.codec import Instruction
from sass121.emulator.machine.flow import CONVERGENCE_HINTS
from sass121.emulator.operation import ARITHMETIC, Operation, unmodelled
from sass121.emulator.registers import EmulationError, Fault, Name, Registers
from sass121.emulator.wave import COLLECTIVE, FLOW
from sass121.fp.lanes import U32, U64, Lanes, constant, refuse
from sass121.fp.tracing import Problem

# They only decide which threads of a warp run together, and each lane here is on its own.
_CONVERGENCE = ("BSSY", "BSYNC", "BREAK", "WARPSYNC", "YIELD")


class StoppedError(EmulationError):
    """The instruction at `address` cannot go on for the lane with these `inputs`."""

    def __init__(self, problem: str, address: int, inputs: Sequence[int]) -> None:
        super().__init__(f"{problem} for the input {', '.join(f'{x:#010x}' for x in inputs)}")
        self.address, self.inputs = address, tuple(inputs)


class EndlessLoopError(StoppedError):
    """A loop ran for too many rounds."""


def is_never(condition: Lanes) -> bool:
    """Whether that is known now: native code learns most conditions only as it runs."""
    return isinstance(condition, np.ndarray) and not condition.any()


def is_always(condition: Lanes) -> bool:
    return isinstance(condition, np.ndarray) and bool(condition.all())


def both(a: Lanes, b: Lanes) -> Lanes:
    """`a & b`, which stays known if `b` is."""
    if is_always(b) or is_never(a):
        return a
    return constant(False, bool) if is_never(b) else a & b


class Thread(Registers):
    """Runs one instruction at a time, for the lanes of `mask`. Other lanes may hold anything."""

    def __init__(self, inputs: Sequence[Lanes], places: Mapping[int, str]) -> None:
        super().__init__()
        self.inputs, self._places = inputs, places
        self.mask: Lanes = constant(False, bool)
        self.instruction: Instruction

    def start(self) -> dict[Name, Lanes]:
        """The values that a thread begins with."""
        return {}

    def affected(self, index: int, instruction: Instruction) -> list[Name]:
        """What an instruction may change beside its registers."""
        return []

    def arrive(self, index: int, guard: Lanes) -> None:
        """The lanes of the mask come to an instruction, which runs in those of the guard."""

    def execute(self, op: Operation) -> None:
        """Any instruction that goes on to the next."""
        mnemonic = op.instruction.mnemonic
        if mnemonic in ARITHMETIC:
            ARITHMETIC[mnemonic](op)
        elif mnemonic in _CONVERGENCE:
            op.ignore("ALL", *CONVERGENCE_HINTS)
            for operands in (op.sources, op.predicates, op.results):
                operands.clear()
        elif mnemonic == "CS2R" and op.sources[0].name == "SRZ":
            op.sources.clear()
            op.write(constant(0, U32 if op.flag("32") else U64))
        elif mnemonic in COLLECTIVE or mnemonic in FLOW:
            raise self.unsupported(mnemonic)
        else:
            raise unmodelled(mnemonic)

    def exit(self) -> None:
        """The lanes of the mask run EXIT."""

    def unsupported(self, mnemonic: str) -> Fault:
        return Fault(f"{mnemonic} needs a launch; a function may only use its own registers")

    def stop_where(self, condition: Lanes, reason: str) -> None:
        """Refuses the first input that comes to this instruction with the condition true."""
        refuse(both(self.mask, condition), self.problem(self.instruction, reason), self.inputs)

    def problem(self, instruction: Instruction, reason: str, kind: Any = StoppedError) -> Problem:
        return partial(kind, self.describe(instruction, reason), instruction.address)

    def describe(self, instruction: Instruction, reason: str) -> str:
        place = self._places.get(instruction.address)
        text = f"`{instruction.text}` at {instruction.address:#x}: {reason}"
        return f"{place}: {text}" if place else text
