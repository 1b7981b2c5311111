"""Blocks that run together, with a lane for each of their threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sass121.codec.instruction import Operand, Register
from sass121.emulator.checks.clocks import Knowledge
from sass121.emulator.checks.races import History
from sass121.emulator.checks.watch import Watch
from sass121.emulator.copies import Copies
from sass121.emulator.grid import Grid
from sass121.emulator.mbarriers import Mbarriers
from sass121.emulator.memory import Array, PrivateMemory, SharedMemory, load_words
from sass121.emulator.operation import Meanings, Operation, join_words, unmodelled
from sass121.emulator.registers import Fault, Name, Registers
from sass121.emulator.warps import BLOCK_BARRIER, WARP_SIZE, WARP_SYNC, Warps, first_of
from sass121.fp.lanes import U32, U64, Lanes

Meaning = Callable[[Operation, "Wave"], None]
# Those that reach memory or other threads, and those that may change which threads run.
COLLECTIVE: Meanings[Meaning] = Meanings()
FLOW: Meanings[Meaning] = Meanings()

_INDEX_SCALES = {"X4": 4, "X8": 8, "X16": 16}
# No operand names these: what BAR.RED gathers from each thread, and what it leaves for B2R.
VOTE, VOTE_COUNT, COUNTS_VETOES = ("vote", 0), ("vote", 1), ("vote", 2)


class Wave(Registers):
    """Its lanes have the shape of `Warps`' arrays, or any shape that broadcasts to that."""

    def __init__(self, grid: Grid, blocks: range, history: History | None = None) -> None:
        """With a history, it is checked for races and for reads of unwritten data."""
        super().__init__()
        self.grid, self.geometry, self.blocks = grid, grid.geometry, blocks
        per_block = grid.geometry.block_lanes
        self.lanes = np.arange(len(blocks) * per_block).reshape(-1, WARP_SIZE)
        self.shape, self.first_lane = self.lanes.shape, blocks[0] * per_block
        self.block_index = self.lanes[:, :1] // per_block  # of each warp, in the wave
        exists = self.lanes % per_block < grid.geometry.threads
        self.warps = Warps(exists, per_block // WARP_SIZE, lambda n: self.full(self.read(("B", n))))
        self.warps.on_release = self._pass_barrier
        self.shared = SharedMemory(
            grid.shared_addresses, len(blocks), per_block, grid.geometry.ranks
        )
        self.local = PrivateMemory("local", grid.local_addresses, self.lanes.size, 1)
        self.running: Array = exists  # the threads at the instruction
        self.mask: Array = exists  # those of them that pass its guard
        self.watch = Watch(self, history) if history else None
        self.copies = Copies(self.shared, self.watch)
        self.mbarriers = Mbarriers(self.shared, self.watch)
        self.budgets: Array | None = None  # each warp's registers, once USETMAXREG has run
        self.cluster_arrivals: dict[int, Knowledge] = {}  # by the parity of the barrier's phase
        self.cycles = 0
        self.check_time: Callable[[int], None] = lambda lane: None  # raises once time is up
        self.shares_turn = False  # set when a thread waits for others

    def finish(self) -> None:
        """Once all threads have exited."""
        self.copies.finish()
        self.mbarriers.finish()
        if self.watch:
            self.watch.finish()

    def close(self) -> None:
        """Its parts refer to it, so its memory would wait for the collector of cycles."""
        vars(self).clear()

    def meet(self, threads: Array) -> None:
        """These threads act together, which orders the accesses within each warp."""
        if self.watch:
            self.watch.clocks.meet(threads)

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
        if operand.name != "c":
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

    def _pass_barrier(self, released: Array, state: int) -> None:
        if state < BLOCK_BARRIER:
            return self._reconverge(released, state)
        if self.watch:
            self.watch.clocks.pass_barrier(released, state - BLOCK_BARRIER)
        if VOTE in self.values:
            votes = self.warps.by_block(released & (self.values[VOTE] == 1))
            counts = votes.sum(axis=1, dtype=U32).repeat(votes.shape[1])
            self.write(VOTE_COUNT, counts.reshape(self.shape), released)

    def _reconverge(self, released: Array, state: int) -> None:
        """Several groups of a warp may pass at once, each with its own mask.

        In compiled code a BSYNC is the compiler's choice, on which the source must not rely.
        """
        if state != WARP_SYNC and self.grid.image.is_compiled:
            return
        members = self.full(self.read(("B", state)))
        while self.watch and released.any():
            group = released & (members == first_of(members, released))
            self.meet(group)
            released = released & ~group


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
