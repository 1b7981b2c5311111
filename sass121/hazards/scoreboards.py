"""The scheduler's first half: which scoreboards each instruction raises, and which it waits for."""

from dataclasses import replace
from functools import reduce
from operator import and_

from sass121.bits import set_bits
from sass121.hazards.effects import UNIFORM_REGISTERS
from sass121.hazards.pending import Conflict, Tracer
from sass121.hazards.program import Program
from sass121.isa.control import SCOREBOARDS, Control

_ALL = (1 << SCOREBOARDS) - 1


def assign_scoreboards(program: Program, free: set[int]) -> None:
    """Fill in the scoreboards and wait masks of the instructions in `free`, which have none."""
    for index in free:
        effects = program.effects[index]
        if effects.unit.joins:
            program.effects[index] = replace(effects, reads=effects.reads | UNIFORM_REGISTERS)
    _Assignment(program, free).run()


class _Assignment:
    def __init__(self, program: Program, free: set[int]) -> None:
        self.program = program
        self.free = free
        self.waiters = {index for index in free if not program.effects[index].forbids("nowait")}
        self.tracer = Tracer(program)
        self.exits = [
            index
            for index, effects in enumerate(program.effects)
            if effects.transfer and program.leaves(index)
        ]
        self.group_scoreboard = _group_scoreboard(program)
        # The instruction that will first wait for each scoreboard in common use.
        self.deadlines = {n: 0 for n in range(SCOREBOARDS) if n != self.group_scoreboard}

    def run(self) -> None:
        for index, effects in enumerate(self.program.effects):
            if effects.unit.timing in ("variable", "unknown") and not effects.never_runs:
                if index in self.free:
                    self._raise_scoreboards(index)
                self._place_waits(index)
        self._order_memory()

    def _raise_scoreboards(self, index: int) -> None:
        effects = self.program.effects[index]
        unit = effects.unit
        readers = list(self.tracer.conflicts(index, of_results=True))
        overwriters = list(self.tracer.conflicts(index, of_results=False))
        write = read = None
        if unit.commits and self.group_scoreboard is not None:
            write = self.group_scoreboard if unit.commits == "W" else None
            read = self.group_scoreboard if unit.commits == "R" else None
        else:
            signals = unit.signals or unit.commits
            results_due = index + 1 if signals == "W" else self._deadline(index, readers)
            sources_due = index + 1 if signals == "R" else self._deadline(index, overwriters)
            if (effects.writes or unit.counted or signals == "W") and not effects.forbids(
                "nowrite"
            ):
                write = self._choose(index, results_due, readers)
            is_needed = overwriters or signals == "R" or (self.exits and effects.late_reads)
            # Once the results are written, the sources were read.
            is_needed = is_needed and (write is None or sources_due < results_due)
            if is_needed and not effects.forbids("noread"):
                read = self._choose(index, sources_due, overwriters)
        control = self.program.controls[index]
        self.program.controls[index] = control._replace(
            read_scoreboard=read, write_scoreboard=write
        )

    def _deadline(self, index: int, conflicts: list[Conflict]) -> int:
        """In the order of the code, where a conflict in a loop's next round counts as its end."""
        last = self.program.size
        return min((c.second if c.second > index else last - 1 for c in conflicts), default=last)

    def _choose(self, index: int, deadline: int, conflicts: list[Conflict]) -> int:
        """A scoreboard on which sharing delays the fewest instructions."""

        def cost(scoreboard: int) -> tuple[int, int]:
            other = self.deadlines[scoreboard]
            if other == deadline:
                return 0, 0
            if other <= index:
                return 1, 0
            # Whoever waits first waits for both. Better that we wait for the older instruction.
            return (2, other) if other > deadline else (3, -other)

        kept_waits = [
            self.program.controls[c.second].wait_mask
            for c in conflicts
            if c.second not in self.free
        ]
        wanted = reduce(and_, filter(None, kept_waits), _ALL) or _ALL
        candidates = [n for n in self.deadlines if wanted >> n & 1]
        if not candidates:
            return set_bits(wanted)[0]
        chosen = min(candidates, key=cost)
        busy_until = self.deadlines[chosen]
        self.deadlines[chosen] = min(deadline, busy_until) if busy_until > index else deadline
        return chosen

    def _place_waits(self, index: int) -> None:
        control = self.program.controls[index]
        for of_results in (True, False):
            own = control.write_scoreboard
            if not of_results and control.read_scoreboard is not None:
                own = control.read_scoreboard
            for conflict in self.tracer.conflicts(index, of_results):
                if cover := conflict.cover & _ALL:
                    self._wait(
                        self._place_before(conflict),
                        1 << own if own is not None else cover & -cover,
                    )
        effects = self.program.effects[index]
        unit = effects.unit
        if unit.signals or not effects.opcode or (unit.commits and self.group_scoreboard is None):
            self._wait(index + 1, raised_by(self.program.controls[index]))

    def _place_before(self, conflict: Conflict) -> int:
        """The instruction at risk, or if that is kept, the last free one that leads straight to it."""
        if conflict.second in self.waiters:
            return conflict.second
        index = conflict.previous
        while index > 0 and index not in self.waiters and index != conflict.first:
            if not self.program.effects[index - 1].falls_through:
                break
            index -= 1
        return conflict.second if index == conflict.first else index

    def _order_memory(self) -> None:
        """Fences wait for all that is in flight, and so do both sides of a call to other code."""
        program = self.program
        used = 0
        for control in set(program.controls):
            used |= raised_by(control)
        for index in self.exits:
            self._wait(index, used)
            if program.effects[index].transfer in ("call", "return"):
                self._wait(index + 1 if program.effects[index].transfer == "call" else 0, _ALL)
        if self.group_scoreboard is not None:
            used &= ~(1 << self.group_scoreboard)
        for index, effects in enumerate(program.effects):
            if effects.unit.awaits:
                self._wait(index, used)

    def _wait(self, index: int, mask: int) -> None:
        if index in self.waiters:
            control = self.program.controls[index]
            self.program.controls[index] = control._replace(wait_mask=control.wait_mask | mask)


def raised_by(control: Control) -> int:
    raised = (control.read_scoreboard, control.write_scoreboard)
    return sum({1 << n for n in raised if n is not None and n < SCOREBOARDS})


def _group_scoreboard(program: Program) -> int | None:
    """Groups of asynchronous copies count on the lowest scoreboard that a DEPBAR counts."""
    if not any(effects.unit.commits for effects in program.effects):
        return None
    drains = [effects.drain for effects in program.effects if effects.drain]
    counted = (drain.counter for drain in drains if drain.allowed is not None)
    return min((counter for counter in counted if counter < SCOREBOARDS), default=None)
