"""Which named registers hold values at the same time, over every path of a kernel."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from sass121.asm.language.values import Variable
from sass121.bits import set_bits

Cell = tuple[Variable, int]  # one register of a variable


class Step(NamedTuple):
    """What one instruction does to the named registers, and where it may go next."""

    reads: tuple[Cell, ...]
    writes: tuple[Cell, ...]
    is_guarded: bool
    successors: tuple[int, ...]


class Liveness:
    """A cell is held from a write that may have run to a read that may yet run.

    `scopes` gives the instructions between which a local variable lives: entering them ends
    whatever value it had, even inside a loop and even if all its writes are guarded.
    """

    def __init__(self, steps: Sequence[Step], scopes: Mapping[Variable, range]) -> None:
        self._steps = steps
        self._cells = list(dict.fromkeys(c for step in steps for c in (*step.reads, *step.writes)))
        self._bit = {cell: bit for bit, cell in enumerate(self._cells)}
        self._fresh: dict[int, list[tuple[Cell, range]]] = defaultdict(list)
        for cell in self._cells:
            if scope := scopes.get(cell[0]):
                self._fresh[scope.start].append((cell, scope))
        self._blocks = _basic_blocks(steps, self._fresh)
        self._live = self._find_live()
        self._written = self._find_written()

    def walk(self) -> Iterator[tuple[int, set[Cell], list[Cell]]]:
        """For each reachable instruction: the cells held across it, and reads of unwritten ones."""
        for start, written in self._written.items():
            block = self._blocks[start]
            held = {self._cells[bit] for bit in set_bits(written & self._live[start])}
            for index, dying in zip(block, self._deaths(block), strict=True):
                step = self._steps[index]
                unwritten = [cell for cell in step.reads if cell not in held]
                held -= dying
                yield index, held, unwritten
                held.update(cell for cell in step.writes if cell not in dying)

    def _deaths(self, block: range) -> list[set[Cell]]:
        """For each instruction, the cells that it touches and that nothing reads afterwards."""
        live, deaths = self._live_after(block, self._live), []
        for index in reversed(block):
            step = self._steps[index]
            deaths.append({c for c in (*step.reads, *step.writes) if not live >> self._bit[c] & 1})
            live = self._live_before(index, live)
        return deaths[::-1]

    def _find_live(self) -> dict[int, int]:
        """The cells that may be read before they are written, from each block's start."""
        live = dict.fromkeys(self._blocks, 0)
        changed = True
        while changed:
            changed = False
            for start, block in reversed(self._blocks.items()):
                now = self._live_after(block, live)
                for index in reversed(block):
                    now = self._live_before(index, now)
                changed |= now != live[start]
                live[start] = now
        return live

    def _find_written(self) -> dict[int, int]:
        """The cells that some path has written, at the start of each block that can be reached."""
        written = {0: 0}
        queue = {0}
        while queue:
            queue.remove(start := min(queue))
            block, cells = self._blocks[start], written[start]
            for index in block:
                cells |= self._mask(self._steps[index].writes)
            for successor in self._steps[block[-1]].successors:
                merged = written.get(successor, 0) | cells & ~self._renewed(block[-1], successor)
                if written.get(successor) != merged:
                    written[successor] = merged
                    queue.add(successor)
        return written

    def _live_before(self, index: int, live: int) -> int:
        step = self._steps[index]
        if step.writes and not step.is_guarded:
            live &= ~self._mask(step.writes)
        return live | self._mask(step.reads)

    def _live_after(self, block: range, live: Mapping[int, int]) -> int:
        after = 0
        for successor in self._steps[block[-1]].successors:
            after |= live[successor] & ~self._renewed(block[-1], successor)
        return after

    def _renewed(self, source: int, destination: int) -> int:
        """The cells whose scope is entered by going from one instruction to another."""
        entered = self._fresh.get(destination, ())
        return self._mask([cell for cell, scope in entered if source not in scope])

    def _mask(self, cells: Sequence[Cell]) -> int:
        mask = 0
        for cell in cells:
            mask |= 1 << self._bit[cell]
        return mask


def _basic_blocks(steps: Sequence[Step], also: Iterable[int]) -> dict[int, range]:
    starts = {0, len(steps), *also}
    for index, step in enumerate(steps):
        if step.successors != (index + 1,):
            starts.update((index + 1, *step.successors))
    return {start: range(start, end) for start, end in pairwise(sorted(starts))}
