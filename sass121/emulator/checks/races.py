"""Compares each access to shared or global memory with the earlier ones that it overlaps."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from sass121.codec import Instruction
from sass121.emulator.checks.accesses import classify
from sass121.emulator.checks.clocks import Clocks, Knowledge
from sass121.emulator.checks.findings import Findings
from sass121.emulator.checks.releases import Fences, Releases
from sass121.emulator.checks.shadow import (
    AGENT_MASK,
    BLOCK_SHIFT,
    FIRST_MBARRIER,
    MEMBER_MASK,
    PENDING,
    READ,
    SITE_SHIFT,
    SITES,
    TIME_SHIFT,
    WRITE,
    Access,
    Shadow,
    Table,
)
from sass121.emulator.grid import Grid
from sass121.emulator.memory import Array, GlobalMemory, SharedMemory
from sass121.emulator.registers import Unmodelled
from sass121.emulator.warps import WARP_SIZE, Warps

Memory = GlobalMemory | SharedMemory

_NO_ORDER = "and nothing orders the two"
_SAME_WARP = " (threads of one warp need WARPSYNC, which is __syncwarp)"


class History:
    """What outlasts a wave."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.findings, self.releases = grid, Findings(grid), Releases()
        self.buffers: dict[int, Shadow] = {}  # by their first place
        self.sites: list[int] = []  # the code addresses that stamps refer to
        self.clocks: Clocks | None = None  # of the last wave
        self.wave_starts: list[int] = []
        self.wave_blocks: list[int] = []  # the first of each
        self._numbers: dict[int, int] = {}
        self._kinds: dict[tuple[int, Access, bool], Access] = {}

    def site(self, instruction: Instruction) -> int:
        if instruction.address not in self._numbers:
            if len(self.sites) == SITES:
                raise Unmodelled(f"over {SITES:,} loads and stores while it looks for races")
            self._numbers[instruction.address] = len(self.sites)
            self.sites.append(instruction.address)
        return self._numbers[instruction.address]

    def kind(self, instruction: Instruction, access: Access, is_shared: bool) -> Access:
        key = instruction.address, access, is_shared
        if key not in self._kinds:
            self._kinds[key] = classify(self.grid.image, instruction, access, is_shared)
        return self._kinds[key]

    def blocks_of(self, stamps: Array, wave_start: int) -> Array:
        """Their numbers in the grid."""
        times = stamps >> TIME_SHIFT
        waves = np.searchsorted(self.wave_starts, np.minimum(times, wave_start), "right") - 1
        blocks: Array = np.take(self.wave_blocks, waves) + ((stamps & AGENT_MASK) >> BLOCK_SHIFT)
        return blocks


class Touch(NamedTuple):
    """The accesses of one instruction to one memory: a place of `size` bytes for each lane."""

    instruction: Instruction
    memory: Memory
    lanes: Array
    places: Array
    size: int
    access: Access

    def at(self, chosen: Array) -> "Touch":
        return self._replace(lanes=self.lanes[chosen], places=self.places[chosen])


class Races:
    """The race checker of one wave."""

    def __init__(self, history: History, blocks: range, warps: Warps, shared: SharedMemory) -> None:
        grid, start = history.grid, history.clocks.now + 1 if history.clocks else 1
        self._history, self._geometry, self._blocks = history, grid.geometry, blocks
        self._findings, self._first_lane = history.findings, blocks[0] * grid.geometry.block_lanes
        has_mbarriers = not grid.image.mnemonics.isdisjoint(("SYNCS", "STAS", "REDAS"))
        self.clocks = history.clocks = Clocks(grid.geometry, warps, start, has_mbarriers)
        self.fences = Fences(self.clocks, history.releases, blocks[0] // grid.geometry.ranks)
        history.wave_starts.append(start)
        history.wave_blocks.append(blocks[0])
        self._shared = Shadow(shared.size, warp_slots(grid))
        self._clusters = len(blocks) // grid.geometry.ranks
        self._proxy_fenced: Knowledge | None = None  # by cluster
        self._invalidated = np.zeros(len(blocks), np.int64)  # when each block last cleared its L1

    def check(
        self,
        touch: Touch,
        changes: Callable[[], Array] | None = None,
        agents: Array | None = None,
        is_pending: bool = False,
    ) -> Array | None:
        """Reports the races of these accesses, and records them.

        `changes` tells which of them alter memory, since writes of one value do not race. A copy
        has its mbarrier as its agent, or is pending until `complete`. If threads wrote to one place
        together, gives the stamp that each one's place now holds.
        """
        clocks, rivals = self.clocks, None
        time = PENDING if is_pending else clocks.now
        head = time << TIME_SHIFT | self._history.site(touch.instruction) << SITE_SHIFT
        all_stamps = head | (clocks.agents[touch.lanes] if agents is None else agents)
        wave_start = clocks.start * isinstance(touch.memory, GlobalMemory)
        for shadow, part, offsets, chosen in self._parts(touch):
            for (access, _), table in shadow.items():
                if (access.writes or touch.access.writes) and not _is_exempt(access, touch.access):
                    are_stores = access.verb == touch.access.verb == "writes"
                    alters = partial(_part_of, changes, chosen) if changes and are_stores else None
                    self._compare(part, offsets, table, access, alters)
            stamps, table = all_stamps[chosen], shadow[touch.access, touch.size]
            kept = table.record(offsets, stamps, wave_start)
            table.latest, table.pending = clocks.now, table.pending + is_pending * len(offsets)
            table.has_copies |= agents is not None
            if touch.access == WRITE and (kept != stamps).any():
                rivals = all_stamps.copy() if rivals is None else rivals
                rivals[chosen] = kept
        return rivals

    def complete(self, touch: Touch, agent: int | None = None) -> None:
        """Pending accesses have now happened, as their threads' own or as this mbarrier's."""
        site, clocks = self._history.site(touch.instruction) << SITE_SHIFT, self.clocks
        for shadow, part, offsets, _ in self._parts(touch):
            agents, table = clocks.agents[part.lanes], shadow[touch.access, touch.size]
            done = agents if agent is None else np.full_like(agents, agent)
            pending = PENDING << TIME_SHIFT | site | agents
            table.restamp(offsets, pending, clocks.now << TIME_SHIFT | site | done)
            table.latest = clocks.now
            table.has_copies |= agent is not None

    def fence_proxy(self, threads: Array) -> None:
        """Copies that start later see the writes that these threads know of."""
        if self._proxy_fenced is None:
            self._proxy_fenced = self.clocks.nothing(self._clusters)
        warps, knowledge = self.clocks.publish(threads)
        clusters = self.clocks.cluster_of(self.clocks.agents[warps * WARP_SIZE])
        self._proxy_fenced.absorb(clusters, knowledge)

    def check_proxy(self, touch: Touch) -> None:
        """The copy engine reads shared memory, which threads may have written with no fence."""
        clocks = self.clocks
        tables = [table for (access, _), table in self._shared.items() if access.writes]
        for stamps in (found for t in tables for found in t.overlapping(touch.places, touch.size)):
            agents, times = stamps & AGENT_MASK, stamps >> TIME_SHIFT
            is_late = (stamps != 0) & (agents & MEMBER_MASK < FIRST_MBARRIER) & (times != PENDING)
            if self._proxy_fenced is not None:
                is_late &= (
                    times
                    >= self._proxy_fenced.rows[clocks.cluster_of(agents), clocks.column(agents)]
                )
            if is_late.any():
                cause = "with no FENCE.VIEW.ASYNC (fence.proxy.async) between them"
                self.report(touch, np.nonzero(is_late)[0], stamps[is_late], WRITE, cause)

    def invalidate_cache(self, threads: Array) -> None:
        blocks = np.flatnonzero(threads.reshape(len(self._blocks), -1).any(axis=1))
        self._invalidated[blocks] = self.clocks.tick()

    def report(
        self,
        touch: Touch,
        which: Array,
        stamps: Array,
        earlier: Access,
        cause: str = "",
    ) -> None:
        """One finding for each instruction among the stamps."""
        history, findings, geometry = self._history, self._findings, self._geometry
        for first in np.unique(stamps >> SITE_SHIFT & SITES - 1, return_index=True)[1]:
            stamp, index = int(stamps[first]), which[first]
            address, member = history.sites[stamp >> SITE_SHIFT & SITES - 1], stamp & MEMBER_MASK
            if findings.has("race", address, touch.instruction.address):
                continue
            block = int(history.blocks_of(stamps[first], self.clocks.start))
            is_copy = member >= FIRST_MBARRIER
            other = findings.site(address, block * geometry.block_lanes + member * (not is_copy))
            who = f"thread {other.thread} of block {other.block}"
            if is_copy:
                other, who = other._replace(thread=None), f"a copy for block {other.block}"
            is_unawaited = _is_copy(stamps[first])
            lane = self._first_lane + int(touch.lanes[index])
            is_near = (block * geometry.block_lanes + member) // WARP_SIZE == lane // WARP_SIZE
            why = cause or _NO_ORDER + _SAME_WARP * is_near
            reason = (
                f"race in {touch.memory.describe(int(touch.places[index]))}: it {touch.access.verb}"
                f" what {who} {earlier.verb} at {history.grid.image.describe(address)},"
                f" {'and it has not waited for that copy' if is_unawaited else why}"
            )
            findings.add("race", touch.instruction.address, lane, reason, other)

    def _parts(self, touch: Touch) -> Iterator[tuple[Shadow, Touch, Array, Array | slice]]:
        """Each buffer that is touched, the accesses in it, their offsets, and which they are."""
        memory, places = touch.memory, touch.places
        if isinstance(memory, SharedMemory):
            yield self._shared, touch, places, slice(None)
            return
        start, last = int(places.min()), int(places.max())
        while True:
            buffer = memory.buffer_at(start)
            shadow = self._history.buffers.setdefault(buffer.start, Shadow(len(buffer)))
            if last in buffer and start == places.min():
                yield shadow, touch, places - buffer.start, slice(None)
                return
            chosen = np.flatnonzero((places >= buffer.start) & (places < buffer.stop))
            yield shadow, touch.at(chosen), places[chosen] - buffer.start, chosen
            if last in buffer:
                return
            start = int(places.min(where=places >= buffer.stop, initial=last))

    def _compare(
        self,
        touch: Touch,
        offsets: Array,
        table: Table,
        earlier: Access,
        changes: Callable[[], Array] | None,
    ) -> None:
        clocks = self.clocks
        oldest = clocks.horizon if isinstance(touch.memory, SharedMemory) else 1
        has_copies = table.pending or table.has_copies
        if (table.latest < oldest and not has_copies) or self._findings.is_full:
            return
        own = clocks.agents[touch.lanes, None]
        for found in table.overlapping(offsets, touch.size):
            is_open = found >= (1 if has_copies else oldest << TIME_SHIFT)
            if not table.pending and is_open.any():
                is_open &= (found & AGENT_MASK != own) | (found < clocks.start << TIME_SHIFT)
            if not is_open.any():
                continue
            which, stamps = np.nonzero(is_open)[0], found[is_open]
            is_racing = ~clocks.knows(touch.lanes[which], stamps)
            if earlier.scope and touch.access.scope:  # then one has only its block as scope
                is_racing &= (stamps & AGENT_MASK ^ own[which, 0] > MEMBER_MASK) | (
                    stamps < clocks.start << TIME_SHIFT
                )
            if changes and is_racing.any():  # memory may not hold a copy's values yet
                is_racing &= changes()[which] | _is_copy(stamps)
            which, stamps = which[is_racing], stamps[is_racing]
            if len(which) and clocks.has_releases:
                is_released = self._are_released(touch.lanes[which], stamps)
                self._check_cache(touch, offsets, which[is_released], stamps[is_released], earlier)
                which, stamps = which[~is_released], stamps[~is_released]
            if len(which):
                self.report(touch, which, stamps, earlier)

    def _are_released(self, lanes: Array, stamps: Array) -> Array:
        history, clocks = self._history, self.clocks
        clusters = history.blocks_of(stamps, clocks.start) // self._geometry.ranks
        columns, times = clocks.column(stamps & AGENT_MASK), stamps >> TIME_SHIFT
        warps, which = np.unique(lanes // WARP_SIZE, return_inverse=True)
        sets, set_of = np.unique(clocks.releases[warps], return_inverse=True)
        keys = clusters * len(sets) + set_of[which]
        order = np.argsort(keys)
        is_released = np.zeros(len(lanes), bool)
        for group in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            cluster, number = divmod(int(keys[group[0]]), len(sets))
            is_released[group] = history.releases.cover(
                sets[number], cluster, columns[group], times[group]
            )
        return is_released

    def _check_cache(
        self, touch: Touch, offsets: Array, which: Array, stamps: Array, earlier: Access
    ) -> None:
        """A plain load may find a value in L1 that an earlier one left before the write."""
        if touch.access != READ or isinstance(touch.memory, SharedMemory) or not len(which):
            return
        blocks = touch.lanes[which] // self._geometry.block_lanes
        is_stale = (self._invalidated[blocks] <= stamps >> TIME_SHIFT) & (
            self._history.blocks_of(stamps, self.clocks.start) != self._blocks[0] + blocks
        )
        shadow = self._history.buffers[int(touch.places[0] - offsets[0])]
        was_read = np.zeros(len(which), bool)
        for table in [table for (access, _), table in shadow.items() if access == READ]:
            for found in table.overlapping(offsets[which], touch.size):
                was_read |= (
                    (found != 0) & (found >> TIME_SHIFT <= stamps[:, None] >> TIME_SHIFT)
                ).any(axis=1)
        if (is_stale := is_stale & was_read).any():
            cause = "and may get an older value from L1: it needs a fence before it, or .STRONG"
            self.report(touch, which[is_stale], stamps[is_stale], earlier, cause)


def _is_copy(stamps: Array) -> Array:
    """One that is in flight, or that completes on an mbarrier."""
    return np.asarray((stamps & MEMBER_MASK >= FIRST_MBARRIER) | (stamps >> TIME_SHIFT == PENDING))


def _part_of(whole: Callable[[], Array], chosen: Array | slice) -> Array:
    return whole()[chosen]


def _is_exempt(first: Access, second: Access) -> bool:
    return first.scope == second.scope == "grid"


def warp_slots(grid: Grid) -> int:
    """One for each warp of a block, if its warps can synchronise without the others."""
    image = grid.image
    is_partial = not image.mnemonics.isdisjoint(("SYNCS", "MEMBAR")) or grid.kernel.barriers > 1
    return grid.geometry.block_lanes // WARP_SIZE if is_partial else 1
