"""The order that fences give, together with atomic and volatile accesses.

A fence notes what its warp knows. The warp's next atomic or volatile write leaves that note, a
*release*, at its address, and an atomic or volatile read of the address acquires it. Releases are
numbered, so that a set of them is one integer, and they outlast their wave.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from sass121.emulator.checks.clocks import Clocks, Knowledge
from sass121.emulator.checks.shadow import BLOCK_SHIFT, Access
from sass121.emulator.memory import Array
from sass121.emulator.warps import WARP_SIZE

_GRID = -1  # in place of a block, for a release that every block may acquire


class _Release(NamedTuple):
    number: int
    row: Array


class Releases:
    """Those of a whole launch."""

    def __init__(self) -> None:
        self.at: dict[int, int] = {}  # by place in global memory
        self._count = 0
        self._by_cluster: dict[int, list[_Release]] = defaultdict(list)
        self._rows: dict[bytes, Array] = {}  # blocks in step publish equal rows

    def add(self, cluster: int, row: Array) -> int:
        """Gives the set that holds only the new release."""
        content = row.tobytes()
        row = self._rows.setdefault(content, np.frombuffer(content, row.dtype))
        self._by_cluster[cluster].append(_Release(self._count, row))
        self._count += 1
        return 1 << self._count - 1

    def cover(self, known: int, cluster: int, columns: Array, times: Array) -> Array:
        """Which of these accesses in a cluster come before one of the known releases."""
        is_covered = np.zeros(len(times), bool)
        for number, row in reversed(self._by_cluster.get(cluster, ())):
            if known >> number & 1:
                is_covered |= times < row[columns]
                if is_covered.all():
                    break
        return is_covered


class Fences:
    """The last fence of each warp in a wave, for each scope."""

    def __init__(self, clocks: Clocks, releases: Releases, first_cluster: int) -> None:
        self._clocks, self._releases, self._first_cluster = clocks, releases, first_cluster
        self._noted: dict[str, Knowledge] = {}
        self._is_new: dict[str, Array] = {}  # the note is not yet a release
        self._local: dict[tuple[bool, int], dict[int, int]] = defaultdict(dict)

    def fence(self, threads: Array, scope: str) -> None:
        warps, knowledge = self._clocks.publish(threads)
        for each in {"block", scope}:
            if each not in self._noted:
                self._noted[each] = self._clocks.nothing(len(threads))
                self._is_new[each] = np.zeros(len(threads), bool)
            self._noted[each].rows[warps], self._noted[each].releases[warps] = knowledge
            self._is_new[each][warps] = True

    def pass_on(self, is_shared: bool, lanes: Array, places: Array, access: Access) -> None:
        """Warps take their turns in order, as in `atomics.py`."""
        if not (self._noted or self._releases.at):
            return
        clocks = self._clocks
        turns = np.unique(lanes // WARP_SIZE << 48 | places)
        for warp, place in zip((turns >> 48).tolist(), (turns % 2**48).tolist(), strict=True):
            block = int(clocks.agents[warp * WARP_SIZE]) >> BLOCK_SHIFT
            wide = self._local[True, _GRID] if is_shared else self._releases.at
            for scope in {"block", access.scope}:
                left = wide if scope == "grid" else self._local[is_shared, block]
                found = left.pop(place, 0) if access.verb == "writes" else left.get(place, 0)
                if found and access.verb != "writes":
                    clocks.releases[warp] |= found
                    clocks.has_releases = True
                if access.writes and (own := self._release(warp, scope)):
                    left[place] = own if access.verb == "writes" else own | found

    def _release(self, warp: int, scope: str) -> int:
        if scope not in self._noted:
            return 0
        noted = self._noted[scope]
        if self._is_new[scope][warp]:
            self._is_new[scope][warp] = False
            cluster = int(self._clocks.cluster_of(self._clocks.agents[warp * WARP_SIZE]))
            noted.releases[warp] |= self._releases.add(
                self._first_cluster + cluster, noted.rows[warp]
            )
        return int(noted.releases[warp])
