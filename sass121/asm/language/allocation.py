"""Giving named registers their numbers."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from sass121.asm.draft import Draft
from sass121.asm.language.limits import MAX_NAMED_REGISTERS
from sass121.asm.language.liveness import Cell, Liveness, Step
from sass121.asm.language.statements import Kernel, Numbers
from sass121.asm.language.uses import ALLOCATABLE, Use, first_free
from sass121.asm.language.values import Part, Variable, describe
from sass121.bits import WORD_BYTES
from sass121.errors import Diagnostic, SourceError
from sass121.flow import OUTSIDE
from sass121.hazards.code import Code
from sass121.hazards.timed_code import TimedCode
from sass121.isa.targets import RESERVED_REGISTERS, Target

# Memory instructions read their registers late, and whatever overwrites one must wait for that.
# So such a register rests for this many instructions, if there are enough of them.
_REST = 12
# A warp has one copy of these, which threads on other paths may be using.
_WARP_WIDE = ("UR", "UP", "B")

_Conflicts = dict[Variable, set[Variable]]


class _Exhausted(Exception):
    def __init__(self, variable: Variable) -> None:
        self.variable = variable


def allocate(kernel: Kernel, draft: Draft, uses: Sequence[Use], target: Target) -> Numbers:
    """`draft` and `uses` come from a trial with stand-ins."""
    return _Allocation(kernel, draft, uses, target).numbers()


class _Allocation:
    def __init__(self, kernel: Kernel, draft: Draft, uses: Sequence[Use], target: Target) -> None:
        self._kernel = kernel
        self._uses = uses
        self._labels = [address // WORD_BYTES for address in draft.labels.values()]
        self._program = TimedCode(Code(draft.words, target.name, fragment=True))
        self._first_use: dict[Variable, int] = {}
        for index, statement in enumerate(kernel.instructions):
            for part in statement.parts:
                self._first_use.setdefault(part.variable, index)
        self._available = dict(ALLOCATABLE)
        if declared := draft.resources.get(".registers"):
            self._available["R"] = range(declared - RESERVED_REGISTERS)

    def numbers(self) -> Numbers:
        """The first of these that fits: no sharing where it would surprise, rests, the least."""
        try:
            self._check_count()
            conflicts = self._conflicts()
            rests = self._rests()
            eased = {v: conflicts[v] | rests[v] for v in self._first_use}
            numbers: dict[Variable, int] = {}
            for file in self._available:
                numbers |= self._colour_file(file, conflicts, eased)
        except _Exhausted as exhausted:
            raise SourceError(self._out_of_registers(exhausted.variable)) from None
        return numbers

    def _colour_file(self, file: str, conflicts: _Conflicts, eased: _Conflicts) -> Numbers:
        if file in _WARP_WIDE and self._program.graph.targets:
            return self._colour(file, None)
        # Prefixes and warp-group instructions count on a register being no other name's.
        is_delicate = any(statement.has_prefix for statement in self._kernel.instructions) or any(
            effects.unit.timing == "group" for effects in self._program.effects
        )
        for preferred in (None, eased) if is_delicate else (eased,):
            with suppress(_Exhausted):
                return self._colour(file, preferred)
        return self._colour(file, conflicts)

    def _colour(self, file: str, conflicts: _Conflicts | None) -> Numbers:
        """Wide variables first, as they need alignment. With no `conflicts`, none shares."""
        reserved = {n for use in self._uses for kind, n in use.physical if kind == file}
        always = sum(1 << number for number in reserved)
        numbers: dict[Variable, int] = {}
        masks: dict[Variable, int] = {}
        variables = [variable for variable in self._first_use if variable.file == file]
        for variable in sorted(variables, key=lambda variable: -variable.width):
            taken = always
            for other in conflicts[variable] if conflicts else ():
                taken |= masks.get(other, 0)
            number = first_free(variable, taken, self._available[file])
            if number is None:
                raise _Exhausted(variable)
            numbers[variable], masks[variable] = number, (1 << variable.width) - 1 << number
            if conflicts is None:
                always |= masks[variable]
        return numbers

    def _conflicts(self) -> _Conflicts:
        conflicts: _Conflicts = {variable: set() for variable in self._first_use}
        steps = [
            Step(use.reads, use.writes, use.is_guarded, self._successors(index))
            for index, use in enumerate(self._uses)
        ]
        unwritten: dict[Variable, list[Diagnostic]] = {}
        for index, held, missing in Liveness(steps, self._kernel.scopes).walk():
            use = self._uses[index]
            for variable, start in missing:
                part = variable.whole if variable.width == 1 else Part(variable, start, 1)
                message = f"{describe(part)} is read here, but no path to here writes it"
                error = self._kernel.instructions[index].error_at(variable, message)
                unwritten.setdefault(variable, error)
            if not use.writes:
                continue
            written, read = _variables(use.writes), _variables(use.reads)
            # A wide instruction may write part of its result before it has read all its sources.
            is_wide = any(variable.width > 1 for variable in (*written, *read))
            _connect(conflicts, written, _variables(held) | written | (read if is_wide else set()))
            if len(held) > sum(map(len, ALLOCATABLE.values())):
                raise _Exhausted(use.writes[0][0])
        if unwritten:
            raise SourceError(dict.fromkeys(d for error in unwritten.values() for d in error))
        return conflicts

    def _rests(self) -> _Conflicts:
        rests: _Conflicts = {variable: set() for variable in self._first_use}
        for index, use in enumerate(self._uses):
            late = self._program.effects[index].unit.late
            if resting := {variable for variable, _ in use.reads if variable.file in late}:
                for later in self._uses[index + 1 : index + 1 + _REST]:
                    _connect(rests, resting, _variables(later.writes))
        return rests

    def _successors(self, index: int) -> tuple[int, ...]:
        found = {successor for successor, _ in self._program.graph.successors(index)}
        effects = self._program.effects[index]
        if effects.step.is_indirect and effects.step.transfer != "return":
            found.update(self._labels)
        if effects.step.transfer == "call" and OUTSIDE in found:
            found.add(index + 1)
        return tuple(sorted(n for n in found if 0 <= n < len(self._uses)))

    def _check_count(self) -> None:
        count = 0
        for variable, index in self._first_use.items():
            count += variable.width
            if count > MAX_NAMED_REGISTERS:
                message = f"the kernel names more than the limit of {MAX_NAMED_REGISTERS} registers"
                raise SourceError(self._kernel.instructions[index].error_at(variable, message))

    def _out_of_registers(self, variable: Variable) -> list[Diagnostic]:
        file, numbers = variable.file, self._available[variable.file]
        message = (
            f"no register is free for {variable.name}: all of "
            f"{file}{numbers.start} to {file}{numbers.stop - 1} are named or hold other values"
        )
        return self._kernel.instructions[self._first_use[variable]].error_at(variable, message)


def _variables(cells: Iterable[Cell]) -> set[Variable]:
    return {variable for variable, _ in cells}


def _connect(conflicts: _Conflicts, these: Iterable[Variable], those: set[Variable]) -> None:
    for variable in these:
        conflicts[variable] |= those
        for other in those:
            conflicts[other].add(variable)
