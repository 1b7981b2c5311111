"""Two cubins compared line by line. An address counts as the place that it points to."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from sass121.asm.listing.code import FunctionListing
from sass121.asm.listing.format import AUTO
from sass121.asm.listing.writer import Contents, read_contents
from sass121.bits import WORD_BYTES
from sass121.cubin import Image
from sass121.cubin.elf import printable

_PLACE = re.compile(r"`\(([^)]*)\)|\b(I_[0-9a-f]{4,})\b")
_PREFIX = re.compile(r"^\[[^]]*\] ")
_SYMBOL_NUMBER = re.compile(r" symbol=\d+")
_DATA = re.compile(r"(\.rela?)?\.nv\.(constant|global|compat|info\.)")  # they bear on a run
_FILE_INFO = ".nv.info"
_SYMBOL_FIRST = re.compile(r"\.attribute \S+ (0x[0-9a-f]+),")
_CONTEXT = 2
_LONGEST_EXACT = 2000  # lines; above this, the commonest ones do not start a match


class Row(NamedTuple):
    sign: str  # "-", "+", or " " for a line that both have
    text: str
    address: int | None  # in its own cubin; of a shared line, in the second


class Hunk(NamedTuple):
    name: str  # of a function or a section
    rows: list[Row]


class _Line(NamedTuple):
    text: str
    key: str  # the text without the names of places
    places: tuple[int, ...]  # the instructions that it points to
    address: int | None = None


class _Ranks(NamedTuple):
    """The instructions that two functions share. Equal places have as many of them before."""

    old: Sequence[int] = ()
    new: Sequence[int] = ()

    def agree(self, old: _Line, new: _Line) -> bool:
        pairs = zip(old.places, new.places, strict=True)
        return all(bisect_left(self.old, a) == bisect_left(self.new, b) for a, b in pairs)


_NO_CODE = _Ranks()


def compare(old: Image, new: Image, ignore_control: bool = False) -> list[Hunk]:
    """Debugging data, notes and Mercury sections are not compared."""
    sides = read_contents(old), read_contents(new)
    old_arch, new_arch = ([_line(f".arch {image.target.name}")] for image in (old, new))
    hunks = list(_hunks("target", old_arch, new_arch))
    for first, second in _pair_functions(*sides):
        hunks += _compare_functions(first, second, sides, ignore_control)
    old_data = _sections(sides[0], None) | _uninitialised(old) | _by_symbol(old, sides[0])
    new_data = _sections(sides[1], None) | _uninitialised(new) | _by_symbol(new, sides[1])
    return hunks + list(_compare_sections(old_data, new_data, _NO_CODE))


def _pair_functions(
    old: Contents, new: Contents
) -> list[tuple[FunctionListing | None, FunctionListing | None]]:
    if len(old.functions) == len(new.functions) == 1:
        return [(old.functions[0], new.functions[0])]
    first, second = ({f.name: f for f in side.functions} for side in (old, new))
    return [(first.get(name), second.get(name)) for name in first | second]


def _compare_functions(
    old: FunctionListing | None,
    new: FunctionListing | None,
    sides: tuple[Contents, Contents],
    ignore_control: bool,
) -> list[Hunk]:
    name = printable(next(listing.name for listing in (new, old) if listing))
    heads = [[_line(text) for text in f.directives()] if f else [] for f in (old, new)]
    code = [_code_lines(f, ignore_control) if f else [] for f in (old, new)]
    lengths = [_unpadded_length(f) if f else 0 for f in (old, new)]
    first, second = (lines[:length] for lines, length in zip(code, lengths, strict=True))
    pairs = _matches(first, second)
    ranks = _Ranks([a for a, _ in pairs], [b for _, b in pairs])
    hunks = [*_hunks(name, heads[0], heads[1]), *_hunks(name, first, second, ranks, pairs)]
    if old and new:
        hunks += _compare_sections(_sections(sides[0], old), _sections(sides[1], new), ranks)
    padding = [lines[length:] for lines, length in zip(code, lengths, strict=True)]
    return hunks or list(
        _hunks(name, padding[0], padding[1])
    )  # it follows from any other difference


def _unpadded_length(listing: FunctionListing) -> int:
    """Up to the branch to itself, after which NOPs fill the section."""
    end = len(listing.body)
    while end and listing.body[end - 1].endswith("] NOP ;"):
        end -= 1
    is_trap = listing.references.targets.get(end - 1) == (end - 1) * WORD_BYTES
    return end if is_trap and "@" not in listing.body[end - 1] else len(listing.body)


def _code_lines(listing: FunctionListing, ignore_control: bool) -> list[_Line]:
    lines = [_line(text, listing, n * WORD_BYTES) for n, text in enumerate(listing.marked_body())]
    if ignore_control:
        return [line._replace(key=_PREFIX.sub("", line.key)) for line in lines]
    return lines


def _line(text: str, owner: FunctionListing | None = None, address: int | None = None) -> _Line:
    places: list[int] = []

    def blank(match: re.Match[str]) -> str:
        found = owner.places.get(match[1] or match[2]) if owner else None
        if found is None:
            return match[0]
        places.append(found // WORD_BYTES)
        return "\0"

    text = text.strip()
    return _Line(text, _SYMBOL_NUMBER.sub("", _PLACE.sub(blank, text)), tuple(places), address)


def _sections(side: Contents, owner: FunctionListing | None) -> dict[str, tuple[str, list[_Line]]]:
    """The data of a function, or of the file. Keys are section names without the owner's."""
    return {
        name.removesuffix(owner.name if owner else ""): (
            name,
            [_line(text, owner) for text in lines if not text.endswith(f" {AUTO}")],
        )
        for name, its_owner, lines in side.sections
        if its_owner is owner and _DATA.match(name)
    }


def _uninitialised(image: Image) -> dict[str, tuple[str, list[_Line]]]:
    """The room for variables with no initial value, of which a listing has no lines."""
    sections = image.cubin.elf.sections if image.cubin else []
    return {
        section.name: (section.name, [_line(f".zero {section.size:#x}")])
        for section in sections
        if section.name == ".nv.global"
    }


def _by_symbol(image: Image, side: Contents) -> dict[str, tuple[str, list[_Line]]]:
    """The file's own attributes that no directive shows. Symbols go by name, as numbers move."""
    if image.cubin is None:
        return {}
    index, listed = image.cubin.index, set(side.numbers)
    rows = (row for name, _, lines in side.sections if name == _FILE_INFO for row in lines)
    texts = []
    for row in (row for row in rows if not row.endswith(f" {AUTO}")):
        if (found := _SYMBOL_FIRST.match(row)) and int(found[1], 16) < len(index.symbols):
            symbol = index.symbols[int(found[1], 16)]
            if symbol.section in index.parts and symbol.section not in listed:
                continue
            row = row[: found.start(1)] + printable(symbol.name) + row[found.end(1) :]
        texts.append(row)
    return {_FILE_INFO: (_FILE_INFO, list(map(_line, sorted(texts))))}


def _compare_sections(
    old: dict[str, tuple[str, list[_Line]]], new: dict[str, tuple[str, list[_Line]]], ranks: _Ranks
) -> Iterator[Hunk]:
    for key, (name, _) in (old | new).items():
        first, second = (side[key][1] if key in side else [] for side in (old, new))
        yield from _hunks(printable(name), first, second, ranks)


def _matches(old: Sequence[_Line], new: Sequence[_Line]) -> list[tuple[int, int]]:
    """The indices of the lines that both have, whatever they point to."""
    a, b = ([line.key for line in side] for side in (old, new))
    shorter = min(len(a), len(b))
    head = next((n for n in range(shorter) if a[n] != b[n]), shorter)
    tail = next((n for n in range(shorter - head) if a[~n] != b[~n]), shorter - head)
    middle = a[head : len(a) - tail], b[head : len(b) - tail]
    matcher = SequenceMatcher(None, *middle, autojunk=len(middle[1]) > _LONGEST_EXACT)
    blocks = [(head + i, head + j, size) for i, j, size in matcher.get_matching_blocks()]
    blocks = [(0, 0, head), *blocks, (len(a) - tail, len(b) - tail, tail)]
    return [(i + n, j + n) for i, j, size in blocks for n in range(size)]


def _hunks(
    name: str,
    old: Sequence[_Line],
    new: Sequence[_Line],
    ranks: _Ranks = _NO_CODE,
    pairs: Sequence[tuple[int, int]] | None = None,
) -> Iterator[Hunk]:
    pairs = _matches(old, new) if pairs is None else pairs
    same = [(a, b) for a, b in pairs if ranks.agree(old[a], new[b])]
    rows: list[Row] = []
    next_old = next_new = 0
    for a, b in (*same, (len(old), len(new))):
        rows += [Row("-", line.text, line.address) for line in old[next_old:a]]
        rows += [Row("+", line.text, line.address) for line in new[next_new:b]]
        rows += [Row(" ", line.text, line.address) for line in new[b : b + 1]]
        next_old, next_new = a + 1, b + 1
    changed = (n for n, row in enumerate(rows) if row.sign != " ")
    shown = {near for n in changed for near in range(n - _CONTEXT, n + _CONTEXT + 1)}
    for is_shown, run in groupby(range(len(rows)), shown.__contains__):
        if is_shown:
            yield Hunk(name, [rows[n] for n in run])
