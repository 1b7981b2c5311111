"""What each thread of a wave is sure to have come after.

Time moves on at each synchronisation. A thread *knows* an agent up to a time if all of that
agent's earlier accesses are ordered before its next one. Barriers of whole warps and blocks, which
are most, need one number each. All else passes on a *row*: a time for each agent of the cluster.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sass121.emulator.checks.shadow import (
    AGENT_MASK,
    BLOCK_SHIFT,
    FIRST_MBARRIER,
    MEMBER_MASK,
    PENDING,
    TIME_SHIFT,
)
from sass121.emulator.geometry import Geometry
from sass121.emulator.memory import Array
from sass121.emulator.registers import Unmodelled
from sass121.emulator.warps import EXITED, WARP_SIZE, Warps, ballot

_ALL = 0xFFFFFFFF
_MBARRIERS = 64  # of a block, that copies complete on


class Knowledge(NamedTuple):
    """For each of some warps, blocks or clusters: a row, and a bit set of `Releases`."""

    rows: Array
    releases: Array

    def __or__(self, other: "Knowledge") -> "Knowledge":
        return Knowledge(np.maximum(self.rows, other.rows), self.releases | other.releases)

    def at(self, index: Array | slice) -> "Knowledge":
        return Knowledge(self.rows[index], self.releases[index])

    def absorb(self, groups: Array, other: "Knowledge") -> None:
        """Adds each part of the other to its group here. `groups` is sorted."""
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        groups = groups[starts]
        self.rows[groups] = np.maximum(self.rows[groups], np.maximum.reduceat(other.rows, starts))
        self.releases[groups] |= np.bitwise_or.reduceat(other.releases, starts)


class Clocks:
    def __init__(self, geometry: Geometry, warps: Warps, start: int, has_mbarriers: bool) -> None:
        self.start = self.now = start
        self.horizon = start  # no access to shared memory before this time can still race
        self._warps, self._ranks, self._block_lanes = warps, geometry.ranks, geometry.block_lanes
        count = len(warps.state)
        self.block_of = np.arange(count) * WARP_SIZE // self._block_lanes
        self.blocks = count * WARP_SIZE // self._block_lanes
        self._members = self._block_lanes + _MBARRIERS * has_mbarriers  # a block's part of a row
        lanes = np.arange(count * WARP_SIZE)
        self.agents = lanes // self._block_lanes << BLOCK_SHIFT | lanes % self._block_lanes
        self._exists = warps.state != EXITED
        self._block_met = np.full(self.blocks, start)
        self._warp_met = np.zeros(count, np.int64)
        self._pairs_met: Array | None = None  # by warp, thread and other thread
        # A warp has two rows: one that all its threads know, and one for the informed threads.
        self._rows: Array | None = None
        self._is_informed = np.zeros((count, WARP_SIZE), bool)
        self.releases = np.zeros(count, object)
        self.has_releases = False
        self._arrived: dict[int, Knowledge] = {}  # at named barriers, by block
        self._mbarriers: dict[int, int] = {}

    def tick(self) -> int:
        self.now += 1
        if self.now >= PENDING:
            raise Unmodelled(f"over {PENDING:,} synchronisations while it looks for races")
        return self.now

    def nothing(self, count: int) -> Knowledge:
        rows = np.zeros((count, self._ranks * self._members), np.int32)
        return Knowledge(rows, np.zeros(count, object))

    def mbarrier_agent(self, block: int, address: int) -> int:
        number = self._mbarriers.setdefault(address, len(self._mbarriers))
        if self._block_lanes + number >= self._members:
            raise Unmodelled(f"copies to over {_MBARRIERS} mbarriers while it looks for races")
        return block << BLOCK_SHIFT | FIRST_MBARRIER + number

    def column(self, agents: Array) -> Array:
        """Where agents stand in a row."""
        members = agents & MEMBER_MASK
        members = members - (members >= FIRST_MBARRIER) * (FIRST_MBARRIER - self._block_lanes)
        columns: Array = (agents >> BLOCK_SHIFT) % self._ranks * self._members + members
        return columns

    def meet(self, threads: Array) -> None:
        """Those of these threads that share a warp come after one another's accesses."""
        now, present = self.tick(), ballot(threads)[:, 0]
        is_whole = (present != 0) & (ballot(threads | (self._warps.state == EXITED))[:, 0] == _ALL)
        self._warp_met[is_whole] = now
        if len(partial := np.flatnonzero((present & present - 1 != 0) & ~is_whole)):
            if self._pairs_met is None:
                self._pairs_met = np.zeros((len(threads), WARP_SIZE, WARP_SIZE), np.int32)
            pairs, among = self._pairs_met[partial], threads[partial]
            joint = np.where(among, now, (pairs * among[:, :, None]).max(axis=1))
            self._pairs_met[partial] = np.where(among[:, :, None], joint[:, None], pairs)
        if self._rows is not None and self._is_informed.any():
            warps = np.flatnonzero((self._is_informed & threads).any(axis=1))
            self._inform(warps, threads[warps])

    def publish(self, threads: Array) -> tuple[Array, Knowledge]:
        """The warps that have any of these threads, and what those threads know together."""
        now, warps = self.tick(), np.flatnonzero(threads.any(axis=1))
        among, blocks, each = threads[warps], self.block_of[warps], np.arange(len(warps))
        if self._rows is None:
            rows = self.nothing(len(warps)).rows
        else:
            rows = self._rows[(self._is_informed[warps] & among).any(axis=1).astype(int), warps]
        own = rows.reshape(len(warps), self._ranks, self._members)[:, :, : self._block_lanes]
        ranks = blocks % self._ranks
        own[each, ranks] = np.maximum(own[each, ranks], self._block_met[blocks, None])
        near = np.where(among, now, self._warp_met[warps, None])
        if self._pairs_met is not None:
            near = np.maximum(near, (self._pairs_met[warps] * among[:, :, None]).max(axis=1))
        columns = self._columns[warps]
        rows[each[:, None], columns] = np.maximum(rows[each[:, None], columns], near)
        return warps, Knowledge(rows, self.releases[warps])

    def acquire(self, warps: Array, among: Array, knowledge: Knowledge) -> None:
        """These threads of these distinct warps learn what was published."""
        if self._rows is None:
            self._rows = np.zeros((2, len(self.releases), self._ranks * self._members), np.int32)
        self._rows[1, warps] = np.maximum(self._rows[1, warps], knowledge.rows)
        self.releases[warps] |= knowledge.releases
        self._inform(warps, among)

    def arrive(self, threads: Array, barrier: int) -> None:
        """At a named barrier, without waiting."""
        if barrier not in self._arrived:
            self._arrived[barrier] = self.nothing(self.blocks)
        warps, knowledge = self.publish(threads)
        self._arrived[barrier].absorb(self.block_of[warps], knowledge)

    def pass_barrier(self, threads: Array, barrier: int) -> None:
        """A barrier with no count also waits for the threads that exit.

        If more warps come than it counts, the chip lets any of them pass without the others.
        """
        by_block, expected = self._warps.by_block, self._warps.expected[barrier]
        is_crowded = (expected > 0) & (
            WARP_SIZE * by_block(ballot(threads) != 0).sum(axis=1) > expected
        )
        if is_crowded.any():
            self.meet(threads)
            threads = threads & ~is_crowded[self.block_of, None]
        is_open = by_block(threads).any(axis=1)
        has_all = by_block(threads == self._exists).all(axis=1)
        is_whole = is_open & (has_all | (expected == 0))
        self._block_met[is_whole] = self.tick()
        if self._ranks == 1:
            is_live = (by_block(self._warps.state) != EXITED).any(axis=1)
            self.horizon = int(self._block_met.min(where=is_live, initial=self.now))
        if self._rows is None and not self.has_releases and (is_whole == is_open).all():
            return
        self.arrive(threads, barrier)
        warps = np.flatnonzero(threads.any(axis=1))
        self.acquire(warps, threads[warps], self._arrived[barrier].at(self.block_of[warps]))
        self._arrived[barrier].rows[is_open] = self._arrived[barrier].releases[is_open] = 0

    def knows(self, lanes: Array, stamps: Array) -> Array:
        """Whether each lane comes after the access that its stamp records, within its cluster."""
        times, agents, own = stamps >> TIME_SHIFT, stamps & AGENT_MASK, self.agents[lanes]
        distance, warps = agents ^ own, lanes // WARP_SIZE
        is_colleague = distance < FIRST_MBARRIER  # a thread of the same block
        limit = self._warp_met[warps]
        if self._pairs_met is not None:
            limit = np.maximum(limit, self._pairs_met[warps, lanes % WARP_SIZE, agents % WARP_SIZE])
        limit = np.where(distance == 0, self.now + 1, limit * (distance < WARP_SIZE))
        limit = np.maximum(limit, self._block_met[own >> BLOCK_SHIFT] * is_colleague)
        if self._rows is not None:
            which = self._is_informed.ravel()[lanes].astype(int)
            known = self._rows[which, warps, self.column(agents)]
            limit = np.maximum(limit, known * (self.cluster_of(agents) == self.cluster_of(own)))
        is_known: Array = (times < limit) & (times >= self.start)
        return is_known

    def has_heard_from(self, lanes: Array, ranks: Array) -> Array:
        """Whether each lane may come after anything that this block of its cluster has done."""
        warps = lanes // WARP_SIZE
        has_heard: Array = self.releases[warps] != 0
        if self._rows is not None:
            by_rank = self._rows[1].reshape(len(self.releases), self._ranks, -1).any(axis=2)
            has_heard |= by_rank[warps, ranks]
        return has_heard

    def cluster_of(self, agents: Any) -> Any:
        return (agents >> BLOCK_SHIFT) // self._ranks

    def threads(self, lanes: Array) -> Array:
        threads = np.zeros(self._exists.shape, bool)
        threads.flat[lanes] = True
        return threads

    @cached_property
    def _columns(self) -> Array:
        return self.column(self.agents).reshape(-1, WARP_SIZE)

    def _inform(self, warps: Array, among: Array) -> None:
        assert self._rows is not None
        self._is_informed[warps] |= among
        done = warps[(self._is_informed[warps] | (self._warps.state[warps] == EXITED)).all(axis=1)]
        self._rows[0, done] = self._rows[1, done]
        self._is_informed[done] = False
