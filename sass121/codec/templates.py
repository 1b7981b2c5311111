"""A shortcut for instructions that differ from an earlier one only in their numbers.

A large cubin has some 70,000 distinct instructions, but a few thousand once register numbers and
hex integers are blanked. Each blank then takes one look-up. Whatever the shortcut is not sure of,
and every refusal, is left to the encoder.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sass121.codec.encoder import Encoder
from sass121.codec.placing import Context, align, place_term
from sass121.codec.rules import constant_alignment, operand_fault
from sass121.errors import InstructionError
from sass121.isa.model import Brackets, Form, Number, Term
from sass121.syntax.instruction import parse_term
from sass121.syntax.tree import InstructionSyntax, OperandSyntax

_MAX_REMEMBERED = 1 << 16
_NUMBERED_FILES = ("R", "UR", "P", "UP")
# The digits of R7, UR7, P7, UP7 or 0x7, after the letter that tells them apart.
_DIGITS = re.compile(r"([RPx])(?:(?<=0x)|(?<![\w.][RP])|(?<=[^\w.]U[RP]))([0-9a-f]+)\b")


class _Blank(dict[str, int]):
    """The bits for each run of digits in one place. KeyError for those that need the encoder."""

    def __init__(
        self, term: Term, context: Context, prefix: str, span_bits: int, alignment: int
    ) -> None:
        self.term, self.context, self.prefix, self.span_bits = term, context, prefix, span_bits
        self.alignment = alignment

    def __missing__(self, digits: str) -> int:
        try:
            syntax = parse_term(self.prefix + digits)
            bits = place_term(Term(self.term.core), syntax, self.context).bits
        except InstructionError:
            raise KeyError(digits) from None
        is_number = syntax.kind == "integer" or syntax.kind in _NUMBERED_FILES
        if not is_number or operand_fault(self.term, self.span_bits | bits, 0):
            raise KeyError(digits)
        if self.alignment > 1 and int(digits, 16) % self.alignment:
            raise KeyError(digits)
        if len(self) < _MAX_REMEMBERED:
            self[digits] = bits
        return bits


class _Template(NamedTuple):
    word: int  # with its blanks clear
    form: Form
    blanks: tuple[_Blank, ...]
    alias: str | None
    open_bits: int  # those of its blanks


class Templates:
    """Texts are without their control prefix, and words without their control bits."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._templates: dict[tuple[str, ...], _Template | None] = {}
        self._blanks: dict[tuple[Term, Context, str, int, int], _Blank] = {}

    def encode(self, text: str) -> tuple[int, Form] | None:
        key, numbers = _split(text)
        template = self._templates.get(key)
        if template is None:
            return None
        word, form, blanks, alias, _ = template
        try:
            word += sum(map(_Blank.__getitem__, blanks, numbers))
        except KeyError:
            return None
        return None if alias and alias != self._encoder.alias_of(word) else (word, form)

    def learn(self, text: str, syntax: InstructionSyntax, word: int) -> int | None:
        """`word` is the encoder's. Gives the bits of the text's blanks, if it has a template."""
        key, numbers = _split(text)
        if key not in self._templates and len(self._templates) < _MAX_REMEMBERED:
            self._templates[key] = self._template(syntax, word, numbers)
        template = self._templates.get(key)
        return None if template is None else template.open_bits

    def _template(
        self, syntax: InstructionSyntax, word: int, numbers: list[str]
    ) -> _Template | None:
        settled = self._encoder.settled_form(syntax.head, syntax.operands)
        if settled is None:
            return None
        form, places = settled
        leaves = [leaf for place in places for leaf in _leaves(*place)]
        blanks, open_bits = [], 0
        offset, size = constant_alignment(form, word) or (None, 1)
        for term, written, context in leaves:
            number = term.core
            assert isinstance(number, Number)
            if number.kind == "rel" or written.kind == "label":
                return None
            if prefix := _prefix(written):
                if number.kind not in ("u", "s", written.kind):
                    return None
                key = (
                    term,
                    context,
                    prefix,
                    word & term.span.field.mask,
                    size if number == offset else 1,
                )
                blanks.append(self._blanks.get(key) or self._blanks.setdefault(key, _Blank(*key)))
                open_bits |= number.field.mask
        spelled = [written.text.lower() for _, written, _ in leaves if _prefix(written)]
        if len(numbers) != len(blanks) or not _are_apart(form, open_bits):
            return None
        if spelled != [b.prefix.lower() + n for b, n in zip(blanks, numbers, strict=True)]:
            return None
        alias = self._encoder.written_alias(syntax.head)
        return _Template(word & ~open_bits, form, tuple(blanks), alias, open_bits)


def _split(text: str) -> tuple[tuple[str, ...], list[str]]:
    """What stands around the blanks, and the digits in them."""
    parts = _DIGITS.split(text)
    numbers = parts[2::3]
    del parts[2::3]
    return tuple(parts), numbers


def _leaves(
    term: Term, written: OperandSyntax, context: Context
) -> Iterator[tuple[Term, OperandSyntax, Context]]:
    """The numbers of an operand, in the text's order."""
    if isinstance(term.core, Number):
        yield term, written, context
    elif isinstance(term.core, Brackets):
        inside = context._replace(is_sign_free=False)
        for terms, addends in zip(term.core.groups, written.groups, strict=True):
            for inner, index in zip(terms, next(align(terms, addends)), strict=True):
                if index is not None:
                    yield from _leaves(inner, addends[index], inside)


def _prefix(written: OperandSyntax) -> str:
    """What stands before the digits of a number that becomes a blank; "" for the others."""
    if written.kind in _NUMBERED_FILES and written.value is not None:
        return written.kind
    before, x, _ = written.text.partition("X")
    return f"{before}x" if written.kind == "integer" and x else ""


def _are_apart(form: Form, open_bits: int) -> bool:
    """Whether each of these bits has one meaning, on which no operand's span depends."""
    uses = sum((piece.field.mask & open_bits).bit_count() for piece in form.pieces)
    is_shared = any(term.span.field.mask & open_bits for term in form.terms)
    return uses == open_bits.bit_count() and not is_shared and not form.fixed_mask & open_bits
