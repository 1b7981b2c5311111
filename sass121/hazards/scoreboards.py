"""The scheduler's first half: which scoreboards each instruction raises, and which it waits for."""

from dataclasses import replace
from functools import reduce
from operator import and_, or_

from sass121.bits import set_bits
from sass121.flow.registers import ALL_REGISTERS, UNIFORM_REGISTERS
from sass121.hazards.pending import Conflict, Tracer
from sass121.hazards.timed_code import TimedCode
from sass121.isa.control import SCOREBOARDS, Control

_ALL = (1 << SCOREBOARDS) - 1


def assign_scoreboards(program: TimedCode, free: set[int]) -> None:
    """Fill in the scoreboards and wait masks of the instructions in `free`, which have none."""
    assignment = _Assignment(program, free)
    for index, effects in enumerate(program.effects):
        if effects.unit.timing in ("variable", "unknown") and not effects.never_runs:
            if index in free:
                assignment.raise_scoreboards(index)
            assignment.place_waits(index)
    assignment.wait_at_boundaries()


def raised_by(control: Control) -> int:
    raised = (control.read_scoreboard, control.write_scoreboard)
    return sum({1 << n for n in raised if n is not None and n < SCOREBOARDS})


class _Assignment:
    def __init__(self, program: TimedCode, free: set[int]) -> None:
        self._program = program
        self._controls = program.controls
        self._free = free
        self._waiters = {index for index in free if not program.effects[index].forbids("nowait")}
        self._tracer = Tracer(program)
        for index in free:
            effects = self._tracer.effects[index]
            if effects.unit.joins:
                reads = effects.reads | UNIFORM_REGISTERS
                self._tracer.effects[index] = replace(effects, reads=reads)
        for index in program.graph.exits & self._waiters:
            # All is waited for here, so no path needs following into every guessed target.
            self._tracer.effects[index] = replace(self._tracer.effects[index], writes=ALL_REGISTERS)
        self._group = _group_scoreboard(program)
        # For each scoreboard in common use, the instruction that will first wait for it.
        self._deadlines = {n: 0 for n in range(SCOREBOARDS) if n != self._group}

    def raise_scoreboards(self, index: int) -> None:
        commits = self._program.effects[index].unit.commits
        if commits and self._group is not None:
            read, write = (self._group, None) if commits == "R" else (None, self._group)
        else:
            read, write = self._common_scoreboards(index)
        self._controls[index] = self._controls[index]._replace(
            read_scoreboard=read, write_scoreboard=write
        )

    def _common_scoreboards(self, index: int) -> tuple[int | None, int | None]:
        effects = self._program.effects[index]
        signals = effects.unit.signals or effects.unit.commits
        readers = list(self._tracer.conflicts(index, of_results=True))
        overwriters = list(self._tracer.conflicts(index, of_results=False))
        results_due = index + 1 if signals == "W" else self._deadline(index, readers)
        sources_due = index + 1 if signals == "R" else self._deadline(index, overwriters)
        has_results = effects.writes or effects.unit.counted or signals == "W"
        has_sources = (
            overwriters or signals == "R" or (effects.late_reads and self._program.graph.exits)
        )
        read = write = None
        if has_results and not effects.forbids("nowrite"):
            write = self._choose(index, results_due, readers)
        # Once the results are written, the sources have been read.
        is_covered = write is not None and results_due <= sources_due
        if has_sources and not is_covered and not effects.forbids("noread"):
            read = self._choose(index, sources_due, overwriters)
        return read, write

    def _deadline(self, index: int, conflicts: list[Conflict]) -> int:
        """The first conflict in the code's order; one in a loop's next round counts as late."""
        never = self._program.size
        return min((c.second if c.second > index else never - 1 for c in conflicts), default=never)

    def _choose(self, index: int, deadline: int, conflicts: list[Conflict]) -> int:
        """The scoreboard that kept prefixes wait for, or else the one that delays others least."""

        def cost(scoreboard: int) -> tuple[int, int]:
            other = self._deadlines[scoreboard]
            if other == deadline:
                return 0, 0
            if other <= index:
                return 1, 0
            # Whoever waits first waits for both. Better that we wait for the older instruction.
            return (2, other) if other > deadline else (3, -other)

        kept = (self._controls[c.second].wait_mask for c in conflicts if c.second not in self._free)
        wanted = reduce(and_, filter(None, kept), _ALL) or _ALL
        candidates = [n for n in self._deadlines if wanted >> n & 1]
        if not candidates:
            return set_bits(wanted)[0]
        chosen = min(candidates, key=cost)
        busy_until = self._deadlines[chosen]
        self._deadlines[chosen] = min(deadline, busy_until) if busy_until > index else deadline
        return chosen

    def place_waits(self, index: int) -> None:
        for of_results in (True, False):
            for conflict in self._tracer.conflicts(index, of_results):
                if (scoreboard := self._tracer.scoreboard_for(conflict)) is not None:
                    self._wait(self._place_before(conflict), 1 << scoreboard)
        effects = self._program.effects[index]
        is_ungrouped = effects.unit.commits and self._group is None
        if effects.unit.signals or is_ungrouped or not effects.opcode:
            self._wait(index + 1, raised_by(self._controls[index]))

    def _place_before(self, conflict: Conflict) -> int:
        """The instruction at risk or, if that is kept, the last free one that runs into it."""
        if conflict.second in self._waiters:
            return conflict.second
        index = conflict.previous
        while index not in self._waiters and index != conflict.first:
            if index == 0 or not self._program.effects[index - 1].step.falls_through:
                break
            index -= 1
        return conflict.second if index == conflict.first else index

    def wait_at_boundaries(self) -> None:
        """Fences wait for all that is in flight, and so do both sides of a call to other code."""
        program = self._program
        used = reduce(or_, map(raised_by, set(self._controls)), 0)
        for index in program.graph.exits:
            self._wait(index, used)
        for index in program.graph.handovers:
            self._wait(index + 1 if program.effects[index].step.transfer == "call" else 0, _ALL)
        if self._group is not None:
            used &= ~(1 << self._group)
        for index, effects in enumerate(program.effects):
            if effects.unit.awaits:
                self._wait(index, used)

    def _wait(self, index: int, mask: int) -> None:
        if index in self._waiters:
            control = self._controls[index]
            self._controls[index] = control._replace(wait_mask=control.wait_mask | mask)


def _group_scoreboard(program: TimedCode) -> int | None:
    """Groups of asynchronous copies count on the lowest scoreboard that a DEPBAR counts."""
    if not any(effects.unit.commits for effects in program.effects):
        return None
    drains = [effects.drain for effects in program.effects if effects.drain]
    counted = (drain.counter for drain in drains if drain.allowed is not None)
    return min((counter for counter in counted if counter < SCOREBOARDS), default=None)
