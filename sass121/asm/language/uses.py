"""What each instruction does to its named registers.

Only the tables know what an operand reads and writes. So the instruction is encoded with stand-in
registers and decoded again.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sass121.asm.draft import Draft
from sass121.asm.encoding import Encoder
from sass121.asm.language.liveness import Cell
from sass121.asm.language.operands import undefined_name
from sass121.asm.language.statements import Kernel, Numbers, Statement
from sass121.asm.language.values import Variable
from sass121.asm.report import Report
from sass121.bits import WORD_BYTES
from sass121.codec import Instruction, get_codec
from sass121.errors import Diagnostic, InstructionError, SourceError
from sass121.isa.targets import Target
from sass121.syntax.directive import suggest
from sass121.syntax.source import Line

Physical = tuple[str, int]

# What the allocator may hand out. ptxas leaves UR0 to UR3 alone, and two above a kernel's last R.
ALLOCATABLE = {"R": range(253), "UR": range(4, 63), "P": range(7), "UP": range(7), "B": range(16)}

_PHYSICAL = re.compile(r"(?<![\w.$(])(U?R|U?P|B)([0-9]{1,3})\b(?!-)", re.IGNORECASE)
_PREFIX = re.compile(r"^\s*\[[^\]]*\]")


class Use(NamedTuple):
    reads: tuple[Cell, ...]
    writes: tuple[Cell, ...]
    physical: frozenset[Physical]
    is_guarded: bool


class Trial(Report):
    """A kernel as the assembler reads it with stand-ins. It hears the assembler's errors itself."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        super().__init__()
        self.refusals: list[list[Diagnostic]] = []
        self._sources: dict[int, tuple[Statement, Numbers]] = {}  # by the identity of each line
        self._lines = [self._stand_in_line(statement) for statement in kernel.statements]
        self._codec = get_codec(target.name)
        drafts = Encoder(target, self).read(self._lines)
        self.draft = drafts[-1] if drafts else Draft("", self._lines[0])

    def error(self, line: Line, message: str, offset: int = 0) -> None:
        statement, stand_ins = self._sources[id(line)]
        name = undefined_name(statement.origin.line.text, statement.names)
        if name and not message.startswith(("label ", "unknown m")):
            message = f"{name.text} is not declared{suggest(name.text, statement.names)}"
            self.refusals.append(statement.origin.error(message, name.offset))
        else:
            message = _with_names(message, stand_ins)
            self.refusals.append(statement.error_in_line(message, offset, stand_ins))

    def _stand_in_line(self, statement: Statement) -> Line:
        stand_ins = _stand_ins(statement)
        line = statement.line(stand_ins)
        self._sources[id(line)] = statement, stand_ins
        return line

    def uses(self) -> Iterator[Use]:
        for index, (line, word) in enumerate(zip(self.draft.lines, self.draft.words, strict=True)):
            try:
                yield _find_use(
                    *self._sources[id(line)], self._codec.decode(word, index * WORD_BYTES)
                )
            except SourceError as error:
                self.refusals.append(list(error.diagnostics))
            except InstructionError:
                if word:  # else it was refused already
                    self.error(line, "named registers need every instruction to be in the tables")


def _find_use(statement: Statement, stand_ins: Numbers, instruction: Instruction) -> Use:
    cells = {
        (variable.file, number + n): (variable, n)
        for variable, number in stand_ins.items()
        for n in range(variable.width)
    }
    reads: list[Cell] = []
    writes: list[Cell] = []
    physical: set[Physical] = set()
    for operand in (instruction.guard, *instruction.operands):
        for register in operand.registers:
            file, number, span = register.file, register.number, register.span
            # PR stands for physical predicates, whatever numbers the stand-ins have.
            if operand.kind != "name" and (cell := cells.get((file, number))):
                touched = _cells(statement, instruction, cell, span)
                reads += touched * register.is_read
                writes += touched * register.is_written
            elif not register.is_constant:
                physical.update((file, number + n) for n in range(span))
    guard = instruction.guard
    is_guarded = guard.inverted or not all(register.is_constant for register in guard.registers)
    return Use(tuple(reads), tuple(writes), frozenset(physical), is_guarded)


def first_free(variable: Variable, taken: int, numbers: range) -> int | None:
    """The lowest aligned place whose registers have no bit in `taken`."""
    step, mask = variable.alignment, (1 << variable.width) - 1
    places = range(-(-numbers.start // step) * step, numbers.stop - variable.width + 1, step)
    return next((number for number in places if not taken >> number & mask), None)


def _stand_ins(statement: Statement) -> dict[Variable, int]:
    """Numbers that no other operand of the line has, so that decoding tells them apart."""
    variables = dict.fromkeys(part.variable for part in statement.parts)
    taken = dict.fromkeys(ALLOCATABLE, 0)
    written = "".join(p for span in statement.spans for p in span.pieces if isinstance(p, str))
    for file, digits in _PHYSICAL.findall(_PREFIX.sub("", written)) if variables else ():
        taken[file.upper()] |= 1 << int(digits)
    stand_ins = {}
    for variable in variables:
        number = first_free(variable, taken[variable.file], ALLOCATABLE[variable.file])
        if number is None:
            raise SourceError(statement.error_at(variable, "this line names too many registers"))
        taken[variable.file] |= (1 << variable.width) - 1 << number
        stand_ins[variable] = number
    return stand_ins


def _with_names(message: str, stand_ins: Numbers) -> str:
    names = {f"{variable.file}{number}": variable.name for variable, number in stand_ins.items()}
    return _PHYSICAL.sub(lambda match: names.get(match[0], match[0]), message)


def _cells(statement: Statement, instruction: Instruction, first: Cell, span: int) -> list[Cell]:
    variable, start = first
    named = min((p.width for p in statement.parts if (p.variable, p.start) == first), default=span)
    if start + span > variable.width:
        problem = f"{variable.name} is declared with {32 * variable.width}"
    elif named > span:
        problem = f"{32 * named} are named: choose them with .lo or [{start}]"
    elif start % (4 if span > 2 else span):
        problem = "those are not aligned"
    else:
        return [(variable, start + n) for n in range(span)]
    opcode = ".".join((instruction.mnemonic, *instruction.modifiers))
    where = f" from {variable.name}[{start}]" if start else ""
    message = f"{opcode} uses {32 * span} bits{where}, but {problem}"
    raise SourceError(statement.error_at(variable, message))
