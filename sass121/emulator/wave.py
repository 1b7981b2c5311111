"""Blocks that run together, with a lane for each of their threads."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sass121.codec.instruction import Operand, Register
from sass121.emulator.copies import Copies
from sass121.emulator.grid import Grid
from sass121.emulator.memory import Array, PrivateMemory, Space
from sass121.emulator.operation import Meanings, Operation, join_words, unmodelled
from sass121.emulator.registers import Fault, Name, Registers
from sass121.emulator.warps import WARP_SIZE, Warps
from sass121.fp.lanes import U32, U64, Lanes

Meaning = Callable[[Operation, "Wave"], None]
# Those that reach memory or other threads, and those that may change which threads run.
COLLECTIVE: Meanings[Meaning] = Meanings()
FLOW: Meanings[Meaning] = Meanings()

_INDEX_SCALES = {"X4": 4, "X8": 8, "X16": 16}
# No operand names these: what BAR.RED gathers from each thread, and what it leaves for B2R.
VOTE, VOTE_COUNT, COUNTS_VETOES = ("vote", 0), ("vote", 1), ("vote", 2)


def lanes_per_block(grid: Grid) -> int:
    threads = math.prod(grid.block)
    return threads + -threads % WARP_SIZE


class Wave(Registers):
    """Its lanes have the shape of `Warps`' arrays, or any shape that broadcasts to that."""

    def __init__(self, grid: Grid, blocks: range) -> None:
        super().__init__()
        self.grid = grid
        per_block = lanes_per_block(grid)
        lanes = np.arange(len(blocks) * per_block).reshape(-1, WARP_SIZE)
        self.shape = lanes.shape
        self.thread_number, self.block_number = lanes % per_block, blocks[0] + lanes // per_block
        exists = self.thread_number < math.prod(grid.block)
        self.warps = Warps(exists, per_block // WARP_SIZE, lambda n: self.full(self.read(("B", n))))
        self.warps.on_release = self._count_votes
        self.shared = PrivateMemory("shared", grid.shared_addresses, lanes.size, per_block)
        self.copies = Copies(self.shared)
        self.local = PrivateMemory("local", grid.local_addresses, lanes.size, 1)
        self.running: Array = exists  # the threads at the instruction
        self.mask: Array = exists  # those of them that pass its guard
        self.cycles = 0
        self.shares_turn = False  # set when a thread waits for others

    def full(self, value: Any) -> Array:
        return np.broadcast_to(value, self.shape)

    def write(self, name: Name, value: Lanes, mask: Lanes | None) -> None:
        """A uniform register belongs to the whole warp, whichever of its threads run."""
        if mask is not None and name[0] in ("UR", "UP"):
            mask = np.asarray(self.full(mask).any(axis=1, keepdims=True))
        super().write(name, value, mask)

    def active(self, value: Any) -> Array:
        """The values of the threads in the mask, as a flat array."""
        values: Array = self.full(value)[self.mask]
        return values

    def scatter(self, values: Array) -> Array:
        """Lanes from the values of the threads in the mask."""
        lanes = np.zeros(self.shape, values.dtype)
        lanes[self.mask] = values
        return lanes

    def address(self, operand: Operand, registers: tuple[Register, ...]) -> Array:
        return np.asarray(sum_address(self, operand, registers))

    def read_constant(self, operand: Operand, size: int) -> list[Lanes]:
        if not operand.text.lstrip("-|~").startswith("c["):
            raise unmodelled(f"the operand {operand.text}")
        if operand.bank not in self.grid.banks:
            raise Fault(f"the kernel has no constant bank {operand.bank}")
        bank, offsets = self.grid.banks[operand.bank], self.address(operand, operand.registers)
        lanes = np.flatnonzero(self.mask)
        if offsets.size == 1 and len(lanes):
            return [*load_words(bank, bank.locate(lanes[:1], offsets.ravel(), size), size)]
        places = bank.locate(lanes, self.active(offsets), size)
        words = [self.scatter(word) for word in load_words(bank, places, size)]
        if all(register.file == "UR" for register in operand.registers):  # then so is the result
            return [word.max(axis=1, keepdims=True) for word in words]
        return [*words]

    def name_thread(self, lane: int) -> str:
        def position(numbers: Array, shape: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(coordinate(int(numbers.flat[lane]), shape, axis) for axis in range(3))

        thread = position(self.thread_number, self.grid.block)
        return f"thread {thread} of block {position(self.block_number, self.grid.size)}"

    def _count_votes(self, released: Array) -> None:
        if VOTE in self.values:
            votes = self.warps.by_block(released & (self.values[VOTE] == 1))
            counts = votes.sum(axis=1, dtype=U32).repeat(votes.shape[1])
            self.write(VOTE_COUNT, counts.reshape(self.shape), released)


def sum_address(source: Registers, operand: Operand, registers: tuple[Register, ...]) -> Lanes:
    """The sum of these parts of an address and its offset, in 32 bits if all of them are."""
    total: Lanes = np.array([operand.value % 2**64], U64)
    for register in registers:
        part = join_words(source.words(register))
        for suffix in register.suffixes:
            if suffix not in ("64", "U32", *_INDEX_SCALES):
                raise unmodelled(f"the operand {operand.text}")
            part = part * _INDEX_SCALES.get(suffix, 1)
        total = total + part
    return total if any(register.span == 2 for register in registers) else total & 0xFFFFFFFF


def coordinate(number: Any, shape: tuple[int, ...], axis: int) -> Any:
    return number // math.prod(shape[:axis]) % shape[axis]


def load_words(space: Space, places: Array, size: int) -> list[Array]:
    """Fewer than four bytes give one word, extended with zeros."""
    if size < 4:
        return [space.load(places, f"u{size}").astype(U32)]
    return [space.load(places + offset, U32) for offset in range(0, size, 4)]


def store_words(space: Space, places: Array, size: int, words: list[Array]) -> None:
    for number, word in enumerate(words):
        space.store(places + 4 * number, word.astype(f"u{min(size, 4)}"))
