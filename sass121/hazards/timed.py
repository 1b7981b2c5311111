"""Dependences of fixed latency, found by following each instruction until its work is done."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from sass121.flow import OUTSIDE, Calls
from sass121.hazards.effects import Effects
from sass121.hazards.latencies import GUARD, Cell, Latency
from sass121.hazards.measured import MAX_CYCLES
from sass121.hazards.timed_code import TimedCode

# A stall of 0 holds the warp until the pipelines are empty, which outlasts every fixed latency.
DRAINED = MAX_CYCLES


class Dependence(NamedTuple):
    cell: Cell
    mask: int
    path: tuple[int, ...]  # from the first instruction, up to the one before the second
    second: int
    gap: int


def cycles_of(program: TimedCode) -> list[int]:
    return [control.stall or DRAINED for control in program.controls]


def dependences(program: TimedCode, cycles: Sequence[int]) -> Iterator[Dependence]:
    """Every pair that is close enough for its gap to matter, when each takes so many cycles."""
    rows = program.measured.rows if program.measured else ()
    longest_measured = max((row.cycles for row in rows), default=0)
    for first, effects in enumerate(program.effects):
        horizon = max(effects.write_horizon, effects.read_horizon, longest_measured)
        if cycles[first] < horizon and effects.unit.needs_stalls:
            yield from _follow(program, cycles, first, horizon)


def _follow(
    program: TimedCode, cycles: Sequence[int], first: int, horizon: int
) -> Iterator[Dependence]:
    every, size = program.effects, program.size
    earlier = every[first]
    seen: set[tuple[int, int, int, int, Calls]] = set()
    guard = earlier.guard and earlier.lasting_guard
    paths: list[tuple[int, int, int, int, Calls, tuple[int, ...]]] = [
        (index, cycles[first], earlier.writes, guard, calls, (first,))
        for index, calls in program.graph.successors(first)
    ]
    while paths:
        index, gap, written, guard, calls, path = paths.pop()
        while gap < horizon and OUTSIDE < index < size:
            later = every[index]
            shared = written & (later.reads | later.writes)
            if gap < earlier.read_horizon:
                shared |= earlier.reads & later.writes
            if shared and not (guard and guard == -later.guard):
                for cell, mask in _cells(earlier, later, shared, written):
                    yield Dependence(cell, mask, path, index, gap)
                if later.guard in (0, guard):
                    written &= ~later.writes
            if guard and later.writes & abs(guard):
                guard = 0
            gap += cycles[index]
            path += (index,)
            if later.step.transfer:
                for step, deeper in program.graph.successors(index, calls, guard):
                    if (state := (step, gap, written, guard, deeper)) not in seen:
                        seen.add(state)
                        paths.append((*state, path))
                break
            index += 1


def _cells(earlier: Effects, later: Effects, shared: int, written: int) -> list[tuple[Cell, int]]:
    overwrite = "waw.guarded" if earlier.guard or later.guard else "waw"
    found = []
    for mask, file, role, is_write, horizon in earlier.accesses:
        mask &= written if is_write else shared
        if mask & shared and horizon > 1:
            for other_mask, _, other_role, other_writes, _ in later.accesses:
                if mask & other_mask and (is_write or other_writes):
                    hazard = "war" if not is_write else overwrite if other_writes else "raw"
                    found.append((Cell(hazard, file, role, other_role), mask & other_mask))
    return found


def least_gaps(program: TimedCode, first: int, limit: int) -> dict[int, int]:
    """The fewest cycles from an instruction to each that can follow it within `limit`."""
    gaps: dict[int, int] = {}
    queue = [(0, first)]
    while queue:
        gap, index = heappop(queue)
        gap += program.controls[index].stall or DRAINED
        for step, _ in program.graph.successors(index) if gap < limit else ():
            if step != OUTSIDE and gap < gaps.get(step, limit):
                gaps[step] = gap
                heappush(queue, (gap, step))
    return gaps


def latency_of(program: TimedCode, dependence: Dependence) -> Latency:
    cell, measured = dependence.cell, program.measured
    if measured and cell.hazard == "raw" and cell.second != GUARD:
        writer, reader = program.effects[dependence.path[0]], program.effects[dependence.second]
        cycles = measured.find(program.model.units, cell.file, writer.opcode, reader.opcode)
        if cycles is not None:
            return Latency(cycles, cycles, f"measured on {measured.device}")
    return program.model.latency(cell)
