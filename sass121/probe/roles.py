"""Whether each operand is read or written, and how many registers it spans."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count, takewhile

from sass121.bits import BitField
from sass121.isa.control import REUSE_MASK
from sass121.isa.model import CONSTANT_REGISTERS, Brackets, Choice, Form, Number, Span, Term
from sass121.isa.sampling import random_words
from sass121.probe.life_ranges import life_ranges
from sass121.probe.oracle import PROBE_CONTROL

# nvdisasm cannot follow these without a real program around them. They only read registers.
_JUMPS = ("BRX", "BRXU", "CALL", "JMP", "JMX", "JMXU", "RET")
_BASES = 8
_FIRST_TRACKED_UNIFORM = 8
_MAX_MASK_BITS = 8
# Where the other operands go if they cannot be RZ or PT: clear of the one under study.
_ASIDE = {"R": 200, "UR": 48, "P": 6, "UP": 6}


@dataclass
class _Study:
    """One register operand of one form."""

    form: Form
    term: Term
    number: Number
    bases: list[int]
    deciding: set[int] = field(default_factory=set)  # the bits that its span depends on
    counts: dict[int, int] = field(default_factory=dict)  # by word
    is_read: bool = False
    is_written: bool = False


def with_roles(forms: Sequence[Form], arch: str) -> list[Form]:
    studies = [study for form in forms if form.mnemonic not in _JUMPS for study in _studies(form)]
    _measure([(study, word) for study in studies for word in _variations(study)], arch)
    for study in studies:
        _find_deciding_bits(study)
    _measure([(study, word) for study in studies for word in _combinations(study)], arch)
    found = {(id(study.form), study.term): study for study in studies}

    def finished(form: Form, term: Term, position: int) -> Term:
        if isinstance(core := term.core, Brackets):
            groups = tuple(tuple(finished(form, t, position) for t in g) for g in core.groups)
            return term._replace(core=core._replace(groups=groups))
        if term.sign and "!" in term.sign.names:
            return term  # only a source can be inverted, though life ranges call LDGSTS's written
        if study := found.get((id(form), term)):
            return term._replace(
                is_read=study.is_read, is_written=study.is_written, span=_span(study)
            )
        if any(after.is_joined for after in form.operands[position + 1 : position + 2]):
            return term._replace(span=Span(counts=(2,)))  # the 64-bit base of a jump
        is_written = _writes_untracked(form, term, position)
        return term._replace(is_read=not is_written, is_written=is_written)

    return [
        form._replace(operands=tuple(finished(form, t, n) for n, t in enumerate(form.operands)))
        for form in forms
    ]


def _writes_untracked(form: Form, term: Term, position: int) -> bool:
    """Life ranges leave out convergence barriers, and do not tie `PR` to an operand."""
    if isinstance(term.core, Choice):
        return position == 0 and term.core.names in (("PR",), ("UPR",))
    is_barrier = isinstance(term.core, Number) and term.core.kind == "B"
    return is_barrier and (form.mnemonic == "BSSY" or (form.mnemonic, position) == ("BMOV", 0))


def _studies(form: Form) -> Iterator[_Study]:
    numbers = [(term, term.core) for term in form.terms if isinstance(term.core, Number)]
    registers = [(t, n) for t, n in numbers if n.kind in CONSTANT_REGISTERS and n.field.width]
    words = random_words(form, min(len(form.modifiers) + 1, _BASES), random.Random(form.fixed_bits))
    bases = [word & ~(form.ignored_mask | REUSE_MASK) | PROBE_CONTROL.bits for word in words]
    for term, number in numbers:
        if number.kind == "rel":
            bases = [number.field.replace(word, 0) for word in bases]
        elif (term, number) in registers:
            # A guard that may be false keeps the code after a branch or an exit within reach.
            wishes = [_ASIDE[number.kind], number.constant_register][
                :: 1 if term is form.guard else -1
            ]
            bases = [_with_register(word, form, number, wishes) for word in bases]
    for term, number in registers:
        if term is not form.guard:
            first = [_FIRST_TRACKED_UNIFORM if number.kind == "UR" else 0]
            yield _Study(form, term, number, [_with_register(w, form, number, first) for w in bases])


def _with_register(word: int, form: Form, number: Number, wishes: Sequence[int]) -> int:
    """The first of these register numbers that the field can hold, else its lowest."""
    options = _registers(number, tuple(p for p in form.pieces if p.field == number.field))
    bits = options[next((wish for wish in wishes if wish in options), min(options))]
    return word & ~number.field.mask | bits


@cache
def _registers(number: Number, sharing: tuple[Number | Choice, ...]) -> dict[int, int]:
    placed = map(number.field.place, range(1 << number.field.width))
    return {number.value(bits): bits for bits in placed if all(p.allows(bits) for p in sharing)}


def _selecting_pieces(study: _Study) -> list[Choice | Number]:
    """What a span may depend on: modifiers, suffixes, names and small masks."""
    if study.number.kind in ("P", "UP"):
        return []
    signs = [flag for term in study.form.terms for flag in (term.sign, term.absolute)]
    return [
        piece
        for piece in study.form.pieces
        if piece.field.width and piece not in signs and not piece.field.mask & REUSE_MASK
        if piece.field.width <= _MAX_MASK_BITS
        if isinstance(piece, Choice) or (piece.kind == "u" and piece.field.width <= 4)
    ]


def _values(piece: Choice | Number, word: int) -> list[int]:
    words = (piece.field.replace(word, value) for value in range(1 << piece.field.width))
    return [word for word in words if piece.allows(word)]


def _variations(study: _Study) -> set[int]:
    pieces = _selecting_pieces(study)
    varied = {word for base in study.bases for piece in pieces for word in _values(piece, base)}
    return varied or {study.bases[0]}


def _find_deciding_bits(study: _Study) -> None:
    for piece in _selecting_pieces(study):
        counts = ({study.counts[word] for word in _values(piece, base)} for base in study.bases)
        if any(len(seen) > 1 for seen in counts):
            study.deciding.update(piece.field.positions)


def _combinations(study: _Study) -> list[int]:
    words = study.bases[:1]
    for piece in _selecting_pieces(study):
        if study.deciding.issuperset(piece.field.positions):
            words = [varied for word in words for varied in _values(piece, word)]
    return words if study.deciding else []


def _measure(probes: Sequence[tuple[_Study, int]], arch: str) -> None:
    probes = [(study, word) for study, word in probes if word not in study.counts]
    for (study, word), uses in zip(probes, life_ranges([w for _, w in probes], arch), strict=True):
        first, file = study.number.value(word), study.number.kind
        read, written = (
            sum(1 for _ in takewhile(used.get(file, set()).__contains__, count(first)))
            for used in uses
        )
        study.is_read |= read > 0
        study.is_written |= written > 0
        study.counts[word] = 1 if file in ("P", "UP") else max(read, written)


def _span(study: _Study) -> Span:
    if not (study.is_read or study.is_written):
        return Span()
    bits = BitField(sorted(study.deciding))
    counts: dict[int, int] = {}
    for word, registers in study.counts.items():
        key = word & bits.mask
        counts[key] = max(counts.get(key, 0), registers)
    for bit in bits.positions:
        if all(counts.get(key ^ 1 << bit, n) == n for key, n in counts.items()):
            counts = {key & ~(1 << bit): n for key, n in counts.items()}
            bits = BitField([position for position in bits.positions if position != bit])
    return Span(bits, tuple(counts.get(bits.place(value), 1) for value in range(1 << bits.width)))
