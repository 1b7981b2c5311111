"""Encoded words as a function of lanes, which runs on arrays or compiles to native code."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sass121.bits import WORD_BYTES
from sass121.codec import Instruction, get_codec
from sass121.emulator.machine.flow import CONVERGENCE_HINTS
from sass121.emulator.operation import ARITHMETIC, Operation, unmodelled
from sass121.emulator.registers import EmulationError, Fault, Name, Registers, undefined
from sass121.emulator.wave import COLLECTIVE, FLOW
from sass121.fp.lanes import I32, U32, Lanes, State, constant, repeat, when, where

MAX_ROUNDS = 1 << 16  # of all loops together, for one input

_EXITED = -1
_NEXT = ("next", 0)  # where each lane goes on, held beside the registers
_WRITTEN = "written"  # a file of flags, one for each output
# They only decide which threads of a warp run together, and each lane here is on its own.
_CONVERGENCE = ("BSSY", "BSYNC", "BREAK", "WARPSYNC", "YIELD")


class Lifted(NamedTuple):
    outputs: tuple[Lanes, ...]
    finished: Lanes  # false in lanes that ran EXIT, or left an output unwritten


class _Strict(Registers):
    def read(self, name: Name) -> Lanes:
        if name not in self.values:
            raise Fault(f"it reads {name[0]}{name[1]}, which nothing has written")
        return self.values[name]


class Snippet:
    """Instructions from registers to registers, which end by falling off their last one."""

    def __init__(
        self, code: Sequence[Instruction], inputs: Sequence[int], outputs: Sequence[int]
    ) -> None:
        self.fitted_units: set[str] = set()
        self._code, self._inputs, self._outputs = code, inputs, outputs
        self._index_of = {instruction.address: n for n, instruction in enumerate(code)}
        self._index_of[code[-1].address + WORD_BYTES if code else 0] = len(code)
        self._jumps: dict[int, int] = {}
        # A trial of every instruction finds what must be refused, the jumps and the registers.
        trial = self._start(_Strict(), [constant(0, U32)] * len(inputs))
        with np.errstate(all="ignore"):
            self._run(trial, range(len(code)))
        self._names = list(trial.values)
        starts = {0, len(code), *(n + 1 for n in self._jumps), *self._jumps.values()} - {_EXITED}
        self._blocks = [range(*ends) for ends in pairwise(sorted(starts))]

    def __call__(self, *inputs: Lanes) -> Lifted:
        registers = self._start(Registers(), inputs)
        state = tuple(registers.values.get(name, undefined(name)) for name in self._names)
        backward = [self._code[n] for n, target in self._jumps.items() if 0 <= target <= n]
        with np.errstate(all="ignore"):
            if backward:
                problem = _describe(backward[0], f"this loop did not end in {MAX_ROUNDS} rounds")
                state = repeat(
                    self._is_running,
                    self._pass,
                    state,
                    MAX_ROUNDS,
                    lambda _: EmulationError(problem),
                )
            else:
                state = self._pass(state)
        values = dict(zip(self._names, state, strict=True))
        zero = inputs[0] & 0  # gives a constant result a lane for each input
        finished = (values[_NEXT] != _EXITED) & (zero == 0)
        for number in self._outputs:
            finished = finished & values[_WRITTEN, number]
        outputs = (values.get(("R", n), undefined(("R", n))) | zero for n in self._outputs)
        return Lifted(tuple(outputs), finished)

    def _start(self, registers: Registers, inputs: Sequence[Lanes]) -> Registers:
        registers.values[_NEXT] = constant(0, I32)
        for number, value in zip(self._inputs, inputs, strict=True):
            registers.values["R", number] = value
        for number in self._outputs:
            registers.values[_WRITTEN, number] = constant(number in self._inputs, bool)
        return registers

    def _is_running(self, state: State) -> Lanes:
        return (state[0] >= 0) & (state[0] < len(self._code))

    def _pass(self, state: State) -> State:
        """Each block in turn, for the lanes that have come to it."""
        for block in self._blocks:
            state = when(state[0] == block.start, partial(self._after, block, state), state)
        return state

    def _after(self, block: range, state: State) -> State:
        registers = Registers()
        registers.values = dict(zip(self._names, state, strict=True))
        self._run(registers, block)
        return tuple(registers.values.values())

    def _run(self, registers: Registers, block: range) -> None:
        registers.values[_NEXT] = constant(block.stop, I32)
        for index in block:
            try:
                self._execute(Operation(self._code[index], registers), index)
            except Fault as fault:
                raise EmulationError(_describe(self._code[index], str(fault))) from None

    def _execute(self, op: Operation, index: int) -> None:
        mnemonic, guard = op.instruction.mnemonic, op.guard()
        if mnemonic in _CONVERGENCE:
            op.ignore("ALL", *CONVERGENCE_HINTS)
            return
        if mnemonic in ("BRA", "EXIT"):
            self._jumps[index] = _EXITED if mnemonic == "EXIT" else self._target(op)
            going_on = where(op.predicate(True), self._jumps[index], op.registers.read(_NEXT))
            op.writes.append((_NEXT, going_on))
        elif mnemonic in ARITHMETIC:
            ARITHMETIC[mnemonic](op)
        elif mnemonic in COLLECTIVE or mnemonic in FLOW:
            raise Fault(f"{mnemonic} needs a launch; a function may only use its own registers")
        else:
            raise unmodelled(mnemonic)
        written = [n for (file, n), _ in op.writes if file == "R" and n in self._outputs]
        op.writes += [((_WRITTEN, number), constant(True, bool)) for number in written]
        op.commit(guard)
        self.fitted_units |= {op.fitted_unit} if op.fitted_unit else set()

    def _target(self, op: Operation) -> int:
        address = op.target()
        if address not in self._index_of:
            raise Fault("it branches out of the function")
        return self._index_of[address]


def _describe(instruction: Instruction, reason: str) -> str:
    return f"`{instruction.text}` at {instruction.address:#x}: {reason}"


def lift(
    words: Sequence[int], arch: str, inputs: Sequence[int], outputs: Sequence[int], address: int = 0
) -> Snippet:
    """A function of uint32 lanes, one for each input register. `address` is the first word's.

    Control bits play no part: the caller checks the kernel that the words come from.
    """
    decode = get_codec(arch).decode
    code = [decode(word, address + WORD_BYTES * n) for n, word in enumerate(words)]
    return Snippet(code, inputs, outputs)
