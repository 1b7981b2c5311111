"""The checks of one wave, as the instructions that reach memory call them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sass121.codec import Instruction
from sass121.cubin import RESERVED_SHARED_BYTES
from sass121.cubin.attributes import Info
from sass121.emulator.checks.findings import Kind
from sass121.emulator.checks.races import History, Races, Touch
from sass121.emulator.checks.shadow import AGENT_MASK, READ, WRITE
from sass121.emulator.checks.unwritten import Unwritten
from sass121.emulator.memory import Array, SharedMemory, Space, load_words, store_words
from sass121.emulator.warps import WARP_SIZE

if TYPE_CHECKING:
    from sass121.emulator.wave import Wave


class Watch:
    def __init__(self, wave: "Wave", history: History) -> None:
        self.findings = history.findings
        self.races = Races(history, wave.blocks, wave.warps, wave.shared)
        self.clocks = self.races.clocks
        self.unwritten = Unwritten(wave, history.findings)
        self._wave, self._history = wave, history
        self._owns_reserved = Info.RESERVED_SMEM_USED in wave.grid.image.attributes
        self._visits: dict[int, tuple[Instruction, Array]] = {}  # to other blocks, by address

    @cached_property
    def _blank(self) -> Space:
        """Shared memory, with 0xff in each byte that was never written."""
        blank = Space()
        blank.data = np.full(self._wave.shared.size, 0xFF, np.uint8)
        if self._owns_reserved:
            blank.data.reshape(len(self._wave.blocks), -1)[:, :RESERVED_SHARED_BYTES] = 0
        return blank

    def load(self, touch: Touch) -> None:
        self._access(touch)
        if found := self._find_blank(touch):
            bits = load_words(self._blank, found.places, touch.size)
            what = touch.memory.describe(int(found.places[0]))
            self.unwritten.loaded(touch.instruction, found.lanes, bits, what)

    def store(self, touch: Touch, words: list[Array]) -> None:
        """Before the store is made."""

        def changes() -> Array:
            return _differ(words, load_words(touch.memory, touch.places, touch.size), touch.size)

        self._compare_rivals(touch, words, self._access(touch, changes))
        self.mark_written(touch)
        if bits := self.unwritten.stored(touch.instruction, touch.lanes):
            store_words(self._blank, touch.places, touch.size, bits)

    def store_later(self, touch: Touch, words: list[Array]) -> None:
        """A copy to shared memory, which its thread has still to wait for."""
        self._compare_rivals(touch, words, self.races.check(touch, is_pending=True))
        self.mark_written(touch)

    def _compare_rivals(self, touch: Touch, words: list[Array], rivals: Array | None) -> None:
        """Threads that write to one place in one instruction race if their values differ."""
        if rivals is not None:
            winners = np.searchsorted(self.clocks.agents[touch.lanes], rivals & AGENT_MASK)
            which = np.flatnonzero(_differ(words, [word[winners] for word in words], touch.size))
            self.races.report(touch, which, rivals[which], WRITE)
            if not np.diff(touch.places)[np.diff(touch.lanes // WARP_SIZE) == 0].any():
                self.clocks.meet(self.clocks.threads(touch.lanes))  # one store for each warp

    def update(self, touch: Touch, needs_value: bool = True, passes_order: bool = True) -> None:
        """An atomic operation."""
        if needs_value:
            self.require_written(touch)
        self._access(touch, passes_order=passes_order)
        self.mark_written(touch)

    def copy(self, sides: Iterable[tuple[Touch, int | None]]) -> None:
        """What the bulk copies of one instruction touch, each with the mbarrier that it ends on.

        They are checked together, unless they write to the same place.
        """
        kinds = defaultdict(list)
        for touch, agent in sides:
            if len(touch.places):
                kinds[id(touch.memory), touch.size, touch.access].append((touch, agent))
        for parts in kinds.values():
            touches, agents = zip(*parts, strict=True)
            lanes, places = (
                np.concatenate(x) for x in zip(*(t[2:4] for t in touches), strict=True)
            )
            whole, counts = (
                touches[0]._replace(lanes=lanes, places=places),
                [len(t.lanes) for t in touches],
            )
            if len(parts) > 1 and whole.access == WRITE and not np.diff(np.sort(places)).all():
                for part in parts:
                    self.copy([part])
            else:
                self._copy(whole, None if agents[0] is None else np.repeat(agents, counts))

    def _copy(self, touch: Touch, agents: Array | None) -> None:
        if touch.access != WRITE:
            self.require_written(touch)
        if touch.access == READ and isinstance(touch.memory, SharedMemory):
            self.races.check_proxy(touch)
        self.races.check(touch, agents=agents, is_pending=agents is None)
        if touch.access.writes:
            self.mark_written(touch)

    def require_written(self, touch: Touch) -> None:
        if found := self._find_blank(touch):
            what = touch.memory.describe(int(found.places[0]))
            self._report("unwritten", found, f"it reads {what}, which was never written")

    def mark_written(self, touch: Touch, is_written: bool = True) -> None:
        shared = touch.memory
        if not isinstance(shared, SharedMemory):
            return
        self._blank.rows(touch.size)[touch.places // touch.size] = 0 if is_written else 0xFF
        is_reserved = shared.address_of(touch.places) < RESERVED_SHARED_BYTES
        if is_reserved.any() and not self._owns_reserved:
            found = touch.at(is_reserved)
            what = shared.describe(int(found.places[0]))
            reason = f"the first {RESERVED_SHARED_BYTES:#x} bytes are reserved for the system"
            self._report("reserved", found, f"it writes to {what}, but {reason}")

    def outlives_block(self, instruction: Instruction, lane: int) -> None:
        reason = "race with the end of a block: nothing waits for this access to its shared memory"
        self.findings.add("race", instruction.address, self._wave.first_lane + lane, reason)

    def finish(self) -> None:
        """A block must not end while others may still reach its shared memory."""
        if not self._visits:
            return
        wave, clocks = self._wave, self.clocks
        warps, knowledge = clocks.publish(np.ones(wave.shape, bool))
        known = clocks.nothing(len(wave.blocks))
        known.absorb(warps * WARP_SIZE // wave.geometry.block_lanes, knowledge)
        lanes, ranks = np.indices((wave.mask.size, wave.geometry.ranks), sparse=True)
        hosts = clocks.cluster_of(clocks.agents[lanes]) * wave.geometry.ranks + ranks
        for instruction, times in self._visits.values():
            is_late = (times > 0) & (
                times >= known.rows[hosts, clocks.column(clocks.agents[lanes])]
            )
            if is_late.any():
                self.outlives_block(instruction, int(is_late.any(axis=1).argmax()))

    def _access(
        self, touch: Touch, changes: Callable[[], Array] | None = None, passes_order: bool = True
    ) -> Array | None:
        is_shared = isinstance(touch.memory, SharedMemory)
        touch = touch._replace(
            access=self._history.kind(touch.instruction, touch.access, is_shared)
        )
        rivals = self.races.check(touch, changes)
        if touch.access.scope and passes_order:
            self.races.fences.pass_on(is_shared, touch.lanes, touch.places, touch.access)
        if is_shared and self._wave.geometry.ranks > 1:
            self._note_visits(touch)
        return rivals

    def _note_visits(self, touch: Touch) -> None:
        wave, address = self._wave, touch.instruction.address
        hosts = wave.shared.block_of(touch.places)
        if (is_remote := hosts != touch.lanes // wave.geometry.block_lanes).any():
            if address not in self._visits:
                times = np.zeros((wave.mask.size, wave.geometry.ranks), np.int32)
                self._visits[address] = touch.instruction, times
            places = touch.lanes[is_remote], hosts[is_remote] % wave.geometry.ranks
            self._visits[address][1][places] = self.clocks.now
            if (is_early := ~self.clocks.has_heard_from(*places)).any():
                reason = "race with the start of a block: nothing shows that it is running yet"
                self._report("race", touch.at(is_remote).at(is_early), reason)

    def _find_blank(self, touch: Touch) -> Touch | None:
        if not isinstance(touch.memory, SharedMemory):
            return None
        rows = self._blank.rows(touch.size).take(
            touch.places >> touch.size.bit_length() - 1, axis=0
        )
        return touch.at(np.asarray(rows.any(axis=1))) if np.count_nonzero(rows) else None

    def _report(self, kind: Kind, touch: Touch, reason: str) -> None:
        lane = self._wave.first_lane + int(touch.lanes[0])
        self.findings.add(kind, touch.instruction.address, lane, reason)


def _differ(words: list[Array], others: list[Array], size: int) -> Array:
    kept, pairs = (1 << 8 * min(size, 4)) - 1, zip(words, others, strict=True)
    return np.asarray(np.any([(word ^ other) & kept for word, other in pairs], axis=0))
