"""Statements whose names are resolved, but whose named registers have no numbers yet."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sass121.asm.language.values import Part, Piece, Variable
from sass121.asm.parameters import Declared
from sass121.errors import Diagnostic
from sass121.syntax.source import Line

Numbers = Mapping[Variable, int]


class Origin(NamedTuple):
    """Where a statement comes from, for diagnostics."""

    line: Line
    call: Diagnostic | None = None  # a note on the outermost macro call that led here

    def error(self, message: str, offset: int) -> list[Diagnostic]:
        found = self.line.error(message, offset)
        is_elsewhere = self.call and (self.call.file, self.call.line) != (found.file, found.line)
        return [found, self.call] if self.call and is_elsewhere else [found]


class Span(NamedTuple):
    """A stretch of a statement, and the offset in its source line at which that starts."""

    offset: int
    pieces: tuple[Piece, ...]
    is_verbatim: bool = True


class Statement(NamedTuple):
    origin: Origin
    labels: tuple[str, ...] = ()
    spans: tuple[Span, ...] = ()
    is_instruction: bool = False
    has_prefix: bool = False
    is_rewritten: bool = True
    names: Collection[str] = ()  # those in force, for advice on a misspelt one

    @property
    def parts(self) -> list[Part]:
        return [piece for span in self.spans for piece in span.pieces if isinstance(piece, Part)]

    def line(self, numbers: Numbers) -> Line:
        """The statement in plain syntax. It starts in its source's column, if the labels allow."""
        if not self.is_rewritten:
            return self.origin.line
        labels = "".join(f"{label}: " for label in self.labels)
        column = self.spans[0].offset if self.spans else 0
        text = "".join([_spell(span, numbers) for span in self.spans])
        return self.origin.line._replace(text=labels.ljust(column) + text)

    def error_in_line(self, message: str, offset: int, numbers: Numbers) -> list[Diagnostic]:
        """An error at an offset into `line(numbers)`."""
        start = len(self.line(numbers).text)
        for span in reversed(self.spans if self.is_rewritten else ()):
            start -= len(_spell(span, numbers))
            if offset >= start:
                return self.origin.error(message, span.offset + (offset - start) * span.is_verbatim)
        return self.origin.error(message, offset)

    def error_at(self, variable: Variable, message: str) -> list[Diagnostic]:
        """An error at the last operand that names a variable: sources follow destinations."""
        offsets = [
            span.offset
            for span in self.spans
            if any(isinstance(piece, Part) and piece.variable is variable for piece in span.pieces)
        ]
        return self.origin.error(message, offsets[-1])


@dataclass
class Kernel:
    """A kernel's statements, or those that come before the first kernel."""

    statements: list[Statement] = field(default_factory=list)
    instructions: list[Statement] = field(default_factory=list)
    scopes: dict[Variable, range] = field(default_factory=dict)  # the instructions of local ones
    parameters: list[Declared] = field(default_factory=list)

    def add(self, statement: Statement) -> None:
        self.statements.append(statement)
        if statement.is_instruction:
            self.instructions.append(statement)

    def first_user(self, variable: Variable) -> Statement | None:
        return next((s for s in self.instructions if variable.whole in s.parts), None)

    def prepend(self, instruction: Statement) -> None:
        """Make this the first instruction, ahead of every label."""
        first = next(n for n, s in enumerate(self.statements) if s.is_instruction or s.labels)
        self.statements.insert(first, instruction)
        self.instructions.insert(0, instruction)
        self.scopes = {v: range(r.start + 1, r.stop + 1) for v, r in self.scopes.items()}


def _spell(span: Span, numbers: Numbers) -> str:
    return "".join(
        [
            piece
            if isinstance(piece, str)
            else f"{piece.variable.file}{numbers[piece.variable] + piece.start}"
            for piece in span.pieces
        ]
    )
