"""The order that fences give, together with atomic and volatile accesses.

A fence makes the accesses that its warp knows of visible within its scope. An atomic or volatile
write leaves at its address a *release*: those of them that its own warp knows of. An atomic or
volatile read of the address acquires that. Releases are numbered, so that a set of them is one
integer, and they outlast their wave.
"""

from collections import defaultdict
from itertools import groupby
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
        self.within_block = 0  # the set of those whose fence had that scope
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
    """What the fences of a wave have made visible, and the passing on of it."""

    def __init__(self, clocks: Clocks, releases: Releases, first_cluster: int) -> None:
        self._clocks, self._releases, self._first_cluster = clocks, releases, first_cluster
        self._visible: dict[str, Knowledge] = {}  # by scope, for each block
        self._last: dict[tuple[int, str], tuple[bytes, int]] = {}  # each block's last release
        self._local: dict[tuple[bool, int], dict[int, int]] = defaultdict(dict)

    def fence(self, threads: Array, scope: str) -> None:
        clocks = self._clocks
        warps, knowledge = clocks.publish(threads)
        for each in {"block", scope}:
            if each not in self._visible:
                self._visible[each] = clocks.nothing(clocks.blocks)
            self._visible[each].absorb(clocks.block_of[warps], knowledge)

    def pass_on(self, is_shared: bool, lanes: Array, places: Array, access: Access) -> None:
        """Warps take their turns in order, as in `atomics.py`."""
        if not (self._visible or self._releases.at):
            return
        clocks, rows = self._clocks, {}
        if access.writes and self._visible:
            warps, knowledge = clocks.publish(clocks.threads(lanes))
            rows = dict(zip(warps.tolist(), knowledge.rows, strict=True))
        turns = np.unique(lanes // WARP_SIZE << 48 | places)
        for warp, turn in groupby(turns.tolist(), lambda key: key >> 48):
            block, own = int(clocks.block_of[warp]), [key % 2**48 for key in turn]
            for scope in sorted({"block", access.scope}):
                left = self._local[is_shared, block if scope == "block" else _GRID]
                left = self._releases.at if scope == "grid" and not is_shared else left
                given = self._release(block, scope, rows.get(warp)) | self._relayed(warp, scope)
                acquired = _exchange(left, own, access, given)
                clocks.releases[warp] |= acquired
                clocks.has_releases |= bool(acquired)

    def _relayed(self, warp: int, scope: str) -> int:
        """The releases that a warp has acquired. One of its block leaves it only after a fence."""
        held_back = self._releases.within_block if scope == "grid" else 0
        if scope in self._visible:
            held_back &= ~self._visible[scope].releases[self._clocks.block_of[warp]]
        return int(self._clocks.releases[warp] & ~held_back)

    def _release(self, block: int, scope: str, known: Array | None) -> int:
        if known is None or scope not in self._visible:
            return 0
        row = np.minimum(known, self._visible[scope].rows[block])
        content, release = self._last.get((block, scope), (b"", 0))
        if content != row.tobytes():
            cluster = self._first_cluster + int(self._clocks.cluster_of(block << BLOCK_SHIFT))
            release = self._releases.add(cluster, row)
            self._releases.within_block |= release if scope == "block" else 0
            self._last[block, scope] = row.tobytes(), release
        return release


def _exchange(left: dict[int, int], places: list[int], access: Access, given: int) -> int:
    """A store replaces the releases at its address, and an atomic adds to them."""
    acquired = 0
    for place in places:
        found = 0 if access.verb == "writes" else left.get(place, 0)
        acquired |= found
        if access.writes and (given or place in left):
            left[place] = found | given
    return acquired
