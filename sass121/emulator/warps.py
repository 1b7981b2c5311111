"""Which threads of each warp are running, and what the others wait for.

As on the chip, a warp runs one group of its threads at a time, and groups that have diverged join
again only at a barrier. Arrays have a row for each warp and a column for each of its threads.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sass121.emulator.memory import Array

WARP_SIZE = 32
BARRIERS = 16  # of each kind: convergence barriers in a warp, and named barriers in a block

# A thread's state. Below these lie the numbers of the convergence barriers that it may wait at.
WARP_SYNC = BARRIERS
BLOCK_BARRIER = WARP_SYNC + 1  # plus the barrier's number
RUNNING, READY, EXITED = range(BLOCK_BARRIER + BARRIERS, BLOCK_BARRIER + BARRIERS + 3)
IDLE = 1 << 62  # the address of a warp with no running thread


def ballot(flags: Array) -> Array:
    """A column of masks, with a bit for each thread whose flag is set."""
    return np.packbits(flags, axis=1, bitorder="little").view(np.uint32)


def first_of(values: Array, among: Array) -> Array:
    """A column with the value of the first thread of each warp that is among these."""
    return np.take_along_axis(values, among.argmax(axis=1)[:, None], axis=1)


def leaders_of(threads: Array) -> Array:
    """The first of these threads in each warp."""
    leaders = np.zeros(threads.shape, bool)
    leaders[np.arange(len(threads)), threads.argmax(axis=1)] = True
    return leaders & threads


class Warps:
    def __init__(self, exists: Array, per_block: int, members: Callable[[int], Array]) -> None:
        """`members(n)` gives each thread's mask of those that it waits for in state n."""
        self.state = np.where(exists, RUNNING, EXITED).astype(np.uint8)
        self.address = np.zeros(len(exists), np.int64)  # of each warp's running group
        self.resume = np.zeros(exists.shape, np.int64)  # of the threads that are not running
        self._per_block, self._members = per_block, members
        self._rank = np.zeros(exists.shape, np.int64)  # equal within a group; the highest runs next
        self._clock = 0
        blocks = len(exists) // per_block
        self._arrivals = np.zeros((BARRIERS, blocks), np.int64)  # of threads that did not wait
        self.expected = np.zeros((BARRIERS, blocks), np.int64)  # 0 for all that have not exited
        # Told of the threads that pass a barrier together, and of the state that they waited in.
        self.on_release: Callable[[Array, int], None] = lambda released, state: None

    def suspend(self, threads: Array, state: Any, resume: Any, runs_last: bool = False) -> None:
        self._clock += 1
        np.copyto(self.state, state, where=threads, casting="unsafe")
        np.copyto(self.resume, resume, where=threads)
        self._rank[threads] = -self._clock if runs_last else self._clock

    def jump(self, threads: Array, targets: Array | int) -> None:
        """Those that go on in line, if any, run first."""
        if isinstance(targets, int):
            is_split = ((self.state == RUNNING) & ~threads).any(axis=1)
            self.address[threads.any(axis=1) & ~is_split] = targets
            if is_split.any():
                self.suspend(threads & is_split[:, None], READY, targets)
        else:
            self.suspend(threads, READY, targets)
            self.settle()

    def give_way(self, threads: Array) -> None:
        """Lets the other groups of these threads' warps run first."""
        self.suspend(threads, READY, self.address[:, None], runs_last=True)
        self.settle()

    def retry(self, threads: Array, address: int) -> None:
        """These threads run the instruction at this address again, after the others' turn."""
        self.suspend(threads, READY, address, runs_last=True)
        self.settle()

    def arrive(self, barriers: Array, blocks: Array) -> None:
        """A warp comes to each of these named barriers, and goes on."""
        np.add.at(self._arrivals, (barriers, blocks), WARP_SIZE)
        self.settle()
        self._arrivals[self._arrivals >= self.expected] = 0  # complete, with no thread waiting

    def settle(self) -> None:
        """Opens the barriers that are complete, and gives each idle warp its next group."""
        for state in np.flatnonzero(np.bincount(self.state.ravel())[:RUNNING]).tolist():
            opened = self._converged if state <= WARP_SYNC else self._gathered
            if (released := opened(state)).any():
                self.suspend(released, READY, self.resume)
                self.on_release(released, state)
        is_idle = ~(self.state == RUNNING).any(axis=1)
        ready = (self.state == READY) & is_idle[:, None]
        self.address[is_idle] = IDLE
        if ready.any():
            ready &= self._rank == np.where(ready, self._rank, -IDLE).max(axis=1, keepdims=True)
            resume = first_of(self.resume, ready)
            self.state[ready & (self.resume == resume)] = RUNNING
            np.copyto(self.address, resume[:, 0], where=ready.any(axis=1))

    def _converged(self, state: int) -> Array:
        waiting = self.state == state
        present = ballot(waiting | (self.state == EXITED))
        released: Array = waiting & (self._members(state) & ~present == 0)
        return released

    def _gathered(self, state: int) -> Array:
        """A warp counts as 32 threads, once all of its own that are left have arrived."""
        number, waiting, exited = state - BLOCK_BARRIER, self.state == state, self.state == EXITED
        is_live = ~exited.all(axis=1)
        has_arrived = is_live & (waiting | exited).all(axis=1)
        arrived, live = (WARP_SIZE * self.by_block(x).sum(axis=1) for x in (has_arrived, is_live))
        expected = np.where(self.expected[number] > 0, self.expected[number], live)
        is_open = (arrived > 0) & (arrived + self._arrivals[number] >= expected)
        self._arrivals[number, is_open] = 0
        released: Array = waiting & (has_arrived & is_open.repeat(self._per_block))[:, None]
        return released

    def by_block(self, values: Array) -> Array:
        """The same values with a row for each block."""
        return values.reshape(len(self.address) // self._per_block, -1)
