"""Who last touched each piece of memory, and when.

A *stamp* is an int64 that holds the time, the instruction and the *agent* of an access: a block of
the wave, and in it a thread or an mbarrier that copies complete on. Zero is no access.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from sass121.emulator.memory import Array

BLOCK_SHIFT, SITE_SHIFT, TIME_SHIFT = 11, 21, 36
FIRST_MBARRIER = 1024  # in a block's agents
MEMBER_MASK, AGENT_MASK = (1 << BLOCK_SHIFT) - 1, (1 << SITE_SHIFT) - 1
SITES = 1 << TIME_SHIFT - SITE_SHIFT
PENDING = (1 << 63 - TIME_SHIFT) - 1  # the time of a copy that nothing has waited for

Scope = Literal["", "block", "grid"]

_LAST, _OTHER_THREAD, _OTHER_BLOCK, _OTHER_WARP = range(4)


class Access(NamedTuple):
    """Two accesses that are both atomic or volatile do not race, within the smaller scope."""

    verb: Literal["reads", "writes", "updates"]
    scope: Scope = ""

    @property
    def writes(self) -> bool:
        return self.verb != "reads"


READ, WRITE = Access("reads"), Access("writes")
STRONG_READ, UPDATE = Access("reads", "grid"), Access("updates", "grid")


class Table:
    """The accesses of one kind and one width.

    A piece keeps its last access, and the last that another thread, warp or block displaced. That
    is all that barriers can tell apart. Where warps synchronise one by one, each has a slot.
    """

    def __init__(self, size: int, width: int, warp_slots: int) -> None:
        self.width = width
        self.latest = 0  # no stamp here is of a later time, but for the pending ones
        self.pending = 0  # the accesses that are
        self.has_copies = False  # stamps of mbarriers, which no barrier of threads covers
        self._warp_slots, self._pieces = warp_slots, size // width
        self._slots: dict[int, Array] = {_LAST: np.zeros(self._pieces, np.int64)}

    def record(self, places: Array, stamps: Array, wave_start: int) -> Array:
        """Gives the stamp that each place now holds: another's, where two threads share it."""
        pieces, last = places >> self.width.bit_length() - 1, self._slots[_LAST]
        old = last[pieces]
        last[pieces] = stamps
        kept: Array = last[pieces]
        if old.any():
            distance = (old ^ kept) & AGENT_MASK
            if wave_start:
                distance[old < wave_start << TIME_SHIFT] = AGENT_MASK
            self._displace(pieces, old, distance * (old != 0))
        self._displace(pieces, stamps, stamps ^ kept)
        return kept

    def _displace(self, pieces: Array, stamps: Array, distance: Array) -> None:
        if not (farthest := int(distance.max())):
            return
        slots = np.minimum(distance, _OTHER_THREAD)
        if farthest >> 5:
            own = (stamps >> 5 & 63) % self._warp_slots if self._warp_slots > 1 else 0
            slots = np.where(distance >> 5, _OTHER_WARP + own, slots)
            slots[distance > MEMBER_MASK] = _OTHER_BLOCK
        for slot in (np.flatnonzero(np.bincount(slots)[1:]) + 1).tolist():
            if slot not in self._slots:
                self._slots[slot] = np.zeros(self._pieces, np.int64)
            chosen = np.flatnonzero(slots == slot)
            self._slots[slot][pieces[chosen]] = stamps[chosen]

    def overlapping(self, places: Array, size: int) -> Iterator[Array]:
        """For each slot, the stamps that these accesses touch: a row for each access."""
        count = max(size // self.width, 1)
        rows = places >> (count * self.width).bit_length() - 1
        for stamps in self._slots.values():
            yield stamps.reshape(-1, count).take(rows, axis=0)

    def restamp(self, places: Array, old: Array, new: Array) -> None:
        pieces = places // self.width
        self.pending -= len(places)
        for stamps in self._slots.values():
            is_kept = stamps[pieces] == old
            stamps[pieces[is_kept]] = new[is_kept]


class Shadow(dict[tuple[Access, int], Table]):
    """The tables of one buffer, or of a wave's shared memory, by kind and width."""

    def __init__(self, size: int, warp_slots: int = 1) -> None:
        super().__init__()
        self._size, self._warp_slots = size, warp_slots

    def __missing__(self, key: tuple[Access, int]) -> Table:
        self[key] = Table(self._size, key[1], self._warp_slots)
        return self[key]
