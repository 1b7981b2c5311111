"""Putting values in place of the names and expressions in a line."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from functools import lru_cache

from sass121.asm.language.arithmetic import FUNCTION_NAMES
from sass121.asm.language.blocks import Field, Fields, split_fields
from sass121.asm.language.expressions import Evaluator, MalformedError
from sass121.asm.language.limits import MAX_TEXT_LENGTH
from sass121.asm.language.scopes import is_reserved
from sass121.asm.language.statements import Span
from sass121.asm.language.values import Part, Piece, Text, Value, describe, pieces_of, spell
from sass121.errors import InstructionError, SassError, SourceError

_WORD = re.compile(r"((?<![\w.$@])[A-Za-z_]\w*|(?<![\w)\]|])[.$][\w.$]+)")
# What no plain operand holds: an operator after a number, a parenthesis, a hex float, a function.
_COMPUTED = re.compile(
    r"[*/%<>^&?]|(?<![\w`])\(|(?<![\w.])~\d|\b0[xX][\da-fA-F.]+[pP]|\bglobal\s*\["
    r"|(?<![\w.])(?:0[xX][\da-fA-F]+|[\d.]+)\s*[-+|]\s*[\d(]"
    rf"|\b(?:{'|'.join(FUNCTION_NAMES)})\s*\("
)
_LOWER_CASE_WORDS = ("a", "c", "cx", "desc", "gdesc", "global", "gsb0", *FUNCTION_NAMES)
_PASTE = re.compile(r"\$\{([^{}]*)\}")


@contextmanager
def located(field: Field) -> Iterator[None]:
    """Gives a refusal within a field its offset in the line."""
    try:
        yield
    except SourceError:
        raise
    except SassError as error:
        within = error.offset if isinstance(error, InstructionError) else 0
        raise InstructionError(str(error), field.offset + within) from None


def evaluate(field: Field, names: Mapping[str, Value]) -> Value:
    with located(field):
        return Evaluator(names).value_of(field.text)


def paste(text: str, names: Mapping[str, Value]) -> str:
    """The line with the text of each `${expression}` in its place."""

    def value(match: re.Match[str]) -> str:
        with located(Field(match.start(1), match[1])):
            result = Evaluator(names).value_of(match[1])
            if any(isinstance(piece, Part) for piece in pieces_of(result)):
                raise SassError(f"{describe(result)} is a register: write it without ${{}}")
        return describe(result)

    pasted = _PASTE.sub(value, text)
    if len(pasted) > max(MAX_TEXT_LENGTH, len(text)):
        raise SassError(f"the line grows beyond the limit of {MAX_TEXT_LENGTH} characters")
    return pasted


def resolve(text: str, fields: Fields, names: Mapping[str, Value]) -> tuple[Span, ...]:
    """All of a line after its labels. What needs no change stays as it was written."""
    spans, position = [], fields.start
    for field in fields.named_parts():
        words, is_computed = _survey(field.text)
        if is_computed or any(word in names for word in words):
            spans.append(Span(position, (text[position : field.offset],)))
            spans.append(Span(field.offset, _pieces(field, names), is_verbatim=False))
            position = field.offset + len(field.text)
    return (*spans, Span(position, (text[position:].rstrip(),)))


def are_plain(texts: Iterable[str], names: Set[str]) -> bool:
    """Whether no line has one of these names or anything to compute, by their distinct pieces."""
    pieces = set(",".join(texts).split(","))
    rest = ",".join(pieces)
    return not ("${" in rest or _COMPUTED.search(rest)) and names.isdisjoint(_WORD.findall(rest))


def undefined_name(text: str, names: Collection[str]) -> Field | None:
    """The first word of an instruction that looks like a name, but is none."""
    fields = split_fields(text)
    if not fields.head.text.isupper():  # then the instruction set's own words look the same
        return None
    for field in fields.named_parts():
        for match in _WORD.finditer(field.text):
            word = match[0]
            is_known = word in names or word in _LOWER_CASE_WORDS or is_reserved(word.upper())
            if word.isidentifier() and not (word.isupper() or is_known or "`" in field.text):
                return Field(field.offset + match.start(), word)
    return None


@lru_cache(maxsize=1 << 14)
def _survey(operand: str) -> tuple[list[str], bool]:
    return _WORD.findall(operand), _COMPUTED.search(operand) is not None


def _pieces(field: Field, names: Mapping[str, Value]) -> tuple[Piece, ...]:
    with located(field):
        try:
            value = Evaluator(names).value_of(field.text)
        except MalformedError:
            # Such as RET's two operands with no comma between. The codec judges what is left.
            chunks = _WORD.split(field.text)
            return tuple(p for chunk in chunks for p in pieces_of(names.get(chunk, chunk)))
        if isinstance(value, Text) and value.offset:
            raise SassError(f"{spell(value.pieces)} is no constant: only an address can add to it")
        return pieces_of(value)
