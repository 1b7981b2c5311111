"""Dependences of variable latency, found by following each instruction until it is waited for.

A scoreboard counts the instructions in flight that name it. An instruction is known to be done
once a wait empties a scoreboard that *covers* it: its own, or that of a later instruction in a
queue that keeps its order.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from sass121.flow import OUTSIDE, Calls
from sass121.flow.registers import ALL_REGISTERS
from sass121.hazards.effects import GROUP_COUNTER, Drain, Effects
from sass121.hazards.timed_code import TimedCode
from sass121.isa.control import SCOREBOARDS

# A scoreboard rises a cycle after its instruction issues, so the very next cycle cannot see it.
SCOREBOARD_DELAY = 2
_COUNT_BITS = 8


class Conflict(NamedTuple):
    """An access that may come while an earlier instruction is still in flight."""

    hazard: str
    mask: int
    first: int
    second: int
    cover: int  # the scoreboards that `second` could wait for
    previous: int  # the instruction before `second`
    too_soon: int  # a covering scoreboard that was waited for before it had risen, if any


class _State(NamedTuple):
    start: int
    previous: int
    live: int  # the registers that are in flight
    cover: int
    unrisen: int
    counts: int  # per scoreboard, how many at and behind the instruction in its queue count on it
    guard: int
    calls: Calls


class Tracer:
    """Reads the program's control bits as they are at each call."""

    def __init__(self, program: TimedCode) -> None:
        self.program = program
        self.effects = list(program.effects)
        for index in program.graph.handovers:
            # Code that we cannot see may do anything to any register.
            self.effects[index] = replace(self.effects[index], writes=ALL_REGISTERS)
        drains = [effects.drain for effects in program.effects if effects.drain]
        # Counting beyond the largest DEPBAR would tell nothing, and never end in a loop.
        self._count_limit = max((d.allowed + 1 for d in drains if d.allowed is not None), default=0)

    def conflicts(self, first: int, of_results: bool) -> Iterator[Conflict]:
        """Those with an instruction's results, or with the registers that it reads late."""
        program = self.program
        effects = program.effects[first]
        if program.controls[first].stall == 0:
            return  # it finishes before the next issues, which ptxas 13.5 relies on at -O0
        results = effects.writes & ~effects.early_writes
        live = results if of_results else (effects.late_reads | effects.early_writes) & ~results
        if not live & self._ahead[not live & effects.writes][first + 1]:
            return
        cover = self._counted_on(first, of_results)
        counts, unrisen = self._count(0, cover), self._unrisen(first, cover)
        states = [_State(first + 1, first, live, cover, unrisen, counts, effects.lasting_guard, ())]
        followed: dict[tuple[object, ...], int] = {}
        while states:
            for found in self._follow(first, of_results, states.pop()):
                if isinstance(found, Conflict):
                    yield found
                    continue
                key = (found.start, *found[3:])
                ahead = self._ahead[not (found.live & effects.writes)][found.start]
                if fresh := found.live & ahead & ~followed.get(key, 0):
                    followed[key] = followed.get(key, 0) | fresh
                    states.append(found._replace(live=fresh))

    def _follow(self, first: int, of_results: bool, state: _State) -> Iterator[Conflict | _State]:
        """The conflicts up to the next transfer of control, then the states after it."""
        program = self.program
        every, controls, unit = self.effects, program.controls, self.effects[first].unit
        written = every[first].writes & state.live
        queue = unit.results if of_results else unit.sources
        start, previous, live, cover, unrisen, counts, guard, calls = state
        for index in range(start, program.size):
            later = every[index]
            waited = controls[index].wait_mask & cover
            if waited & ~unrisen:
                return
            its_queue = later.unit.results if of_results else later.unit.sources
            is_behind = queue is not None and queue == its_queue
            touched = live & (later.writes | later.reads & written if written else later.writes)
            if touched and not (guard and guard == -later.guard):
                hazard, mask = _hazard(later, touched, written, is_behind)
                if mask:
                    yield Conflict(hazard, mask, first, index, cover, previous, waited)
                    if controls[index].wait_mask & cover & ~unrisen:
                        return  # the caller has mended it
                if later.guard in (0, guard):
                    live &= ~(mask | later.writes)
                    if not live:
                        return
            if later.drain and _is_drained(later.drain, cover, counts):
                return
            if is_behind and not written and not later.guard:
                live &= ~later.late_reads  # whatever protects that later read protects this one
                if not live:
                    return
            unrisen = 0
            if is_behind and (added := self._counted_on(index, of_results)):
                unrisen = self._unrisen(index, added & ~cover)
                cover, counts = cover | added, self._count(counts, added)
            if guard and later.writes & abs(guard):
                guard = 0
            if later.step.transfer:
                for step, deeper in program.graph.successors(index, calls, guard):
                    if step != OUTSIDE:
                        yield _State(step, index, live, cover, 0, counts, guard, deeper)
                return
            previous = index

    def scoreboard_for(self, conflict: Conflict) -> int | None:
        """The one to wait for: the instruction's own, else one of those behind it."""
        control = self.program.controls[conflict.first]
        early = control.read_scoreboard if conflict.hazard == "war" else None
        choices = (early, control.write_scoreboard, control.read_scoreboard, *range(SCOREBOARDS))
        usable = (n for n in choices if n is not None and n < SCOREBOARDS)
        return next((n for n in usable if conflict.cover >> n & 1), None)

    def _counted_on(self, index: int, of_results: bool) -> int:
        """The scoreboards that stay raised until an instruction has written, or has read."""
        control = self.program.controls[index]
        mask = self.program.effects[index].ends_group << GROUP_COUNTER
        if control.write_scoreboard is not None:
            mask |= 1 << control.write_scoreboard
        if control.read_scoreboard is not None and not of_results:
            mask |= 1 << control.read_scoreboard
        return mask

    def _unrisen(self, index: int, scoreboards: int) -> int:
        return scoreboards if 0 < self.program.controls[index].stall < SCOREBOARD_DELAY else 0

    def _count(self, counts: int, scoreboards: int) -> int:
        if self._count_limit:
            for counter in range(GROUP_COUNTER + 1):
                if scoreboards >> counter & 1 and _count_of(counts, counter) < self._count_limit:
                    counts += 1 << _COUNT_BITS * counter
        return counts

    @cached_property
    def _ahead(self) -> tuple[list[int], list[int]]:
        """No less than the registers touched, and those written, from each instruction on."""
        program = self.program
        touched, written = [0] * (program.size + 1), [0] * (program.size + 1)
        earliest = list(range(program.size + 1))
        for index in reversed(range(program.size)):
            effects = self.effects[index]
            written[index] = written[index + 1] | effects.writes
            touched[index] = touched[index + 1] | effects.writes | effects.reads
            earliest[index] = min(earliest[index + 1], index)
            if effects.step.transfer == "return" or index in program.graph.anywhere:
                earliest[index] = 0
            elif effects.step.transfer:
                targets = program.graph.targets.get(index, ())
                earliest[index] = min([earliest[index], *(t for t in targets if t != OUTSIDE)])
        for index in range(program.size):
            earliest[index] = earliest[earliest[index]]
        return [touched[n] for n in earliest], [written[n] for n in earliest]


def _is_drained(drain: Drain, cover: int, counts: int) -> bool:
    if drain.allowed is not None and _count_of(counts, drain.counter) > drain.allowed:
        return True
    return bool(drain.emptied & cover)


def _count_of(counts: int, counter: int) -> int:
    return counts >> _COUNT_BITS * counter & (1 << _COUNT_BITS) - 1


def _hazard(later: Effects, touched: int, written: int, is_behind: bool) -> tuple[str, int]:
    """An instruction behind another in its queue may overwrite what that one writes or reads."""
    accumulated = later.writes if is_behind and later.unit.timing == "group" else 0
    if read := touched & written & later.reads & ~accumulated:
        return "raw", read
    return "waw" if touched & written else "war", 0 if is_behind else touched
