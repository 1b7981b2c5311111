"""An instruction as it was written, before any table is consulted."""

from typing import NamedTuple

from sass121.bits import BitField
from sass121.isa.control import Control


class OperandSyntax(NamedTuple):
    # A register file, "integer", "float", "name", "brackets", "set" or "label".
    kind: str
    # A number's or a name's text, in upper case; a label as it was written.
    text: str = ""
    # A register's number (None for RZ and its like), an integer, or a set as a mask.
    value: int | None = None
    sign: str = ""
    is_absolute: bool = False
    suffixes: tuple[str, ...] = ()
    groups: tuple[tuple["OperandSyntax", ...], ...] = ()
    is_joined: bool = False


class HeadSyntax(NamedTuple):
    guard: OperandSyntax | None
    mnemonic: str
    modifiers: tuple[str, ...]


class InstructionSyntax(NamedTuple):
    control: Control | None
    head: HeadSyntax
    operands: tuple[OperandSyntax, ...]
    hidden_bits: tuple[tuple[BitField, int], ...]
