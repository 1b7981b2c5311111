"""mbarriers: 64-bit words of shared memory that count arrivals and the bytes of copies.

A copy that completes on one lands as late as it can: after a thread has found its phase unfinished.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sass121.emulator.checks.clocks import Knowledge
from sass121.emulator.checks.watch import Watch
from sass121.emulator.copies import Transfer
from sass121.emulator.memory import Array, SharedMemory
from sass121.emulator.registers import Fault

_COUNTS, _BYTES = 1 << 20, 1 << 21  # the fields wrap at these


class Phase(NamedTuple):
    """The fields of the word, which holds the three counts negated."""

    parity: int
    pending: int  # arrivals
    bytes: int
    expected: int  # arrivals in each later phase

    @classmethod
    def of(cls, word: int) -> "Phase":
        fields = -(word >> 43) % _COUNTS, -(word >> 21) % _BYTES, -(word >> 1) % _COUNTS
        return cls(word >> 63, *fields)

    @property
    def word(self) -> int:
        counts = -self.pending % _COUNTS << 43 | -self.expected % _COUNTS << 1
        return self.parity << 63 | counts | -self.bytes % _BYTES << 21

    def __str__(self) -> str:
        size = (self.bytes + _COUNTS) % _BYTES - _COUNTS
        excess = f"has got {-size} bytes more than it was told to expect"
        return f"lacks {self.pending} of {self.expected} arrivals, and " + (
            f"{size} bytes" if size >= 0 else excess
        )


@dataclass
class _Completion:
    transfer: Transfer
    arrivals: int
    time: int
    is_overdue: bool = False


class Mbarriers:
    """Each is known by its place in the wave's shared memory."""

    def __init__(self, shared: SharedMemory, watch: Watch | None) -> None:
        self._shared, self._watch = shared, watch
        self._queues: dict[int, deque[_Completion]] = defaultdict(deque)
        self._gathered: dict[int, Knowledge] = {}  # from the arrivals so far
        self.completed: dict[int, Knowledge] = {}  # from those up to the last complete phase
        self.stuck_at: int | None = None  # the last one that a thread found unfinished

    def phase(self, place: int) -> Phase:
        return Phase.of(int(self._shared.data.view(np.uint64)[place // 8]))

    def initialise(self, place: int, word: int) -> None:
        self._land(place)
        self._set(place, word)
        self._gathered.pop(place, None)
        self.completed.pop(place, None)

    def agent(self, place: int) -> int | None:
        if not self._watch:
            return None
        return self._watch.clocks.mbarrier_agent(
            self._shared.block_of(place), self._shared.address_of(place)
        )

    def gather(self, place: int, knowledge: Knowledge) -> None:
        self._gathered[place] = knowledge | self._gathered.get(place, knowledge)

    def arrive(
        self, place: int, arrivals: int, size: int, lane: int | None, leaves: bool = False
    ) -> int:
        """Expects `size` more bytes, and then arrives. Gives the word as it was."""
        if arrivals > self.phase(place).pending:
            self._land(place)
        old = self.phase(place)
        if arrivals > old.pending:
            reason = f"{arrivals} arrivals are too many: the mbarrier {old}"
            raise Fault(reason, lane)
        parity, pending, expected = (
            old.parity,
            old.pending - arrivals,
            old.expected - arrivals * leaves,
        )
        if not pending and not (old.bytes + size) % _BYTES:
            parity, pending = parity ^ 1, expected
            if place in self._gathered:
                self.completed[place] = self._gathered[place]
        self._set(place, Phase(parity, pending, old.bytes + size, expected).word)
        return old.word

    def start(self, transfers: Sequence[tuple[int, Transfer]], arrivals: int = 0) -> None:
        """Copies that take their bytes off the count at their place when they land."""
        time = 0
        if self._watch:
            agents = [(self.agent(place), transfer) for place, transfer in transfers]
            self._watch.copy((touch, agent) for agent, each in agents for touch in each.touches)
            time = self._watch.clocks.tick()
        for place, transfer in transfers:
            self._queues[place].append(_Completion(transfer, arrivals, time))

    def poll(self, place: int, parity: int) -> int:
        """A thread waits for the phase of this parity. Gives the parity of the open one."""
        queue = self._queues.get(place)
        while queue and queue[0].is_overdue and self.phase(place).parity == parity:
            self._complete(place, queue.popleft())
        now = self.phase(place).parity
        if now == parity:
            self.stuck_at = place
            for completion in queue or ():
                completion.is_overdue = True
        return now

    def describe_stuck(self) -> str:
        if self.stuck_at is None:
            return ""
        return f"the mbarrier in {self._shared.describe(self.stuck_at)} {self.phase(self.stuck_at)}"

    def finish(self) -> None:
        for completion in (each for queue in self._queues.values() for each in queue):
            for touch in completion.transfer.touches[:1]:
                if self._watch:
                    self._watch.outlives_block(touch.instruction, completion.transfer.lane)

    def _land(self, place: int) -> None:
        waiting, self._queues[place] = self._queues[place], deque()
        for completion in waiting:
            self._complete(place, completion)

    def _complete(self, place: int, completion: _Completion) -> None:
        completion.transfer.land()
        if self._watch:
            clocks = self._watch.clocks
            done = clocks.nothing(1)
            done.rows[0, clocks.column(np.array(self.agent(place)))] = completion.time
            self.gather(place, done)
        self.arrive(place, completion.arrivals, -completion.transfer.size, completion.transfer.lane)

    def _set(self, place: int, word: int) -> None:
        words: Array = self._shared.data.view(np.uint64)
        self._shared.changes += int(words[place // 8]) != word
        words[place // 8] = word
