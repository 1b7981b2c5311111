"""What names stand for, and how each is written in an instruction."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sass121.asm.language.limits import MAX_TEXT_LENGTH
from sass121.codec.instruction import RegisterFile
from sass121.errors import SassError

REGISTER_BYTES = 4


class Hex(int):
    """An integer that came from a hex literal. A float operand reads 0x10 and 16 differently."""


class NegativeZero(int):
    """The literal -0, which is how nvdisasm prints that float."""

    def __repr__(self) -> str:
        return "-0"


@dataclass(frozen=True, eq=False)
class Variable:
    """A named register: `width` consecutive ones, whose numbers the allocator chooses."""

    name: str
    file: RegisterFile
    width: int = 1

    @property
    def alignment(self) -> int:
        return min(1 << (self.width - 1).bit_length(), 8)

    @property
    def whole(self) -> "Part":
        return Part(self, 0, self.width)


class Part(NamedTuple):
    """Some or all of a variable's registers."""

    variable: Variable
    start: int
    width: int


class Parameter(NamedTuple):
    """Some or all of a kernel parameter's bytes in constant bank 0."""

    offset: int
    size: int


Piece = str | Part


class Text(NamedTuple):
    """An operand that is no number. `offset` gathers the numbers added to it, as in an address."""

    pieces: tuple[Piece, ...]
    offset: int = 0


Number = int | float
Value = Number | str | Part | Parameter | Text | range | list[Part]


def join(*pieces: Piece) -> Text:
    text = Text(pieces)
    if len(describe(text)) > MAX_TEXT_LENGTH:
        raise SassError(f"an operand is longer than the limit of {MAX_TEXT_LENGTH} characters")
    return text


def pieces_of(value: Value) -> tuple[Piece, ...]:
    """A value as it stands in an instruction."""
    match value:
        case Hex():
            return (f"{value:#x}",)
        case float() if math.isinf(value):
            return ("+INF" if value > 0 else "-INF",)
        case int() | float() | str():
            return (str(value),)
        case Part():
            return (value,)
        case Parameter():
            return (f"c[0x0][{value.offset:#x}]",)
        case Text():
            return (*value.pieces, f"+{value.offset:#x}") if value.offset else value.pieces
    raise SassError(f"a list of {len(value)} is not an operand: choose one with [index]")


def describe(value: Value) -> str:
    """A value as a message names it."""
    return spell(pieces_of(value))


def spell(pieces: Iterable[Piece]) -> str:
    return "".join(piece if isinstance(piece, str) else _name(piece) for piece in pieces)


def _name(part: Part) -> str:
    name = part.variable.name
    return name if part == part.variable.whole else f"{name}[{part.start}]"


def as_number(value: Value) -> Number:
    if isinstance(value, int | float):
        return value
    name = describe(value)
    if isinstance(value, Text) and name.isidentifier():
        raise SassError(f"{name} is not a defined constant")
    raise SassError(f"{name} is not a number")


def as_integer(value: Value) -> int:
    number = as_number(value)
    if isinstance(number, float):
        raise SassError(f"{number} is not an integer")
    return number
