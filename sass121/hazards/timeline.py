"""A likely run of the code, with times: what the choice of scoreboards is judged on.

The run goes through the code in order, and through each loop twice, so that work which one round
leaves to the next is seen. It bears on speed alone: `pending` decides where waits are needed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from sass121.bits import set_bits
from sass121.hazards.effects import Effects
from sass121.hazards.timed_code import TimedCode

_DEEPEST_REPEAT = 3  # loops nested deeper are run once
_ROUNDS = 8  # how much more a delay costs inside a loop than outside it
_READ_CYCLES = 24  # until a queued instruction has read its sources
_QUEUE_CYCLES = 8  # the least between two results of one unit


@dataclass(slots=True)
class Flight:
    """One execution of an instruction, until its results are written or its sources are read."""

    index: int
    of_results: bool
    queue: str
    latency: int
    start: int  # a place in the run
    done: int  # a time
    awaited: int | None = None  # the place of the first instruction that needs it done


@dataclass
class Timeline:
    indices: list[int]  # the instruction at each place
    weights: list[int]  # for each instruction, how often it is thought to run
    times: list[int] = field(default_factory=list)  # when each place issues, if no wait is needless
    flights: dict[tuple[int, bool], list[Flight]] = field(default_factory=dict)


def timeline_of(program: TimedCode, effects: Sequence[Effects], fences: set[int]) -> Timeline:
    """The instructions in `fences` wait for everything."""
    loops = _loops(program)
    changes = [0] * (program.size + 1)
    for head, end in loops.items():
        changes[head] += 1
        changes[end] -= 1
    weights = [_ROUNDS ** min(depth, _DEEPEST_REPEAT) for depth in accumulate(changes)]
    line = Timeline(list(_unrolled(loops, 0, program.size, 0)), weights)
    clock = _Clock(line, program)
    for place, index in enumerate(line.indices):
        clock.issue(place, index, effects[index], index in fences)
    return line


def _loops(program: TimedCode) -> dict[int, int]:
    """The end of the loop that starts at each head. A way back from after an EXIT is no loop."""
    graph, loops, last_exit = program.graph, {}, -1
    for index in graph.transfers:
        step = graph.steps[index]
        if step.transfer in ("end", "return") and not step.falls_through:
            last_exit = index
        elif step.transfer == "jump" and index not in graph.guessed:
            heads = (head for head in graph.targets[index] if last_exit < head < index)
            loops.update(dict.fromkeys(heads, index + 1))
    return loops


def _unrolled(loops: dict[int, int], start: int, stop: int, depth: int) -> Iterator[int]:
    index = start
    while index < stop:
        end = loops.get(index, stop + 1)
        if end <= stop and depth < _DEEPEST_REPEAT and (index > start or not depth):
            yield from _unrolled(loops, index, end, depth + 1)
            yield from range(index, end)
            index = end
        else:
            yield index
            index += 1


class _Clock:
    def __init__(self, line: Timeline, program: TimedCode) -> None:
        self._line, self._pipes = line, program.model.habits.pipes
        self._now = 0
        self._last_done: dict[str, int] = defaultdict(int)
        # The flights that hold each register: as a result, and as a source.
        self._holders: tuple[dict[int, list[Flight]], ...] = (defaultdict(list), defaultdict(list))
        self._held = [0, 0]
        self._open: list[Flight] = []

    def issue(self, place: int, index: int, effects: Effects, is_fence: bool) -> None:
        unit = effects.unit
        if is_fence:
            self._await(self._open, place)
            self._open = []
        for side, touched in enumerate((effects.reads | effects.writes, effects.writes)):
            if touched := touched & self._held[side]:
                self._release(side, touched, place, effects)
        self._line.times.append(self._now)
        if unit.timing in ("variable", "unknown") and not effects.never_runs:
            results = effects.writes & ~effects.early_writes
            sources = (effects.late_reads | effects.early_writes) & ~results
            self._start(0, results, place, index, unit.results or unit.name, unit.usual)
            self._start(1, sources, place, index, f"{unit.sources} sources", _READ_CYCLES)
        self._now += self._pipes.get(unit.name, ("", 1))[1]

    def _release(self, side: int, touched: int, place: int, effects: Effects) -> None:
        self._held[side] &= ~touched
        own_queue = f"{effects.unit.sources} sources" if side else effects.unit.results
        for bit in set_bits(touched):
            flights = self._holders[side].pop(bit)
            if effects.unit.sources and (side or not effects.reads >> bit & 1):
                flights = [flight for flight in flights if flight.queue != own_queue]
            self._await(flights, place)

    def _await(self, flights: list[Flight], place: int) -> None:
        for flight in flights:
            if flight.awaited is None:
                flight.awaited = place
                self._now = max(self._now, flight.done)

    def _start(self, side: int, mask: int, place: int, index: int, queue: str, usual: int) -> None:
        done = max(self._now + usual, self._last_done[queue] + max(_QUEUE_CYCLES, usual // 16))
        if mask:
            self._last_done[queue] = done
        flight = Flight(index, not side, queue, usual, place, done)
        self._line.flights.setdefault((index, not side), []).append(flight)
        self._open.append(flight)
        self._held[side] |= mask
        for bit in set_bits(mask):
            self._holders[side][bit].append(flight)
