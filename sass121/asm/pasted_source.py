"""Pasted text as plain source. Old addresses become labels, so that lines can come and go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sass121.asm.draft import START
from sass121.asm.listing.code import with_label
from sass121.asm.pasted import (
    LABEL_LINE,
    SYMBOLIC_OPERAND,
    PastedFunction,
    read_functions,
    unedited_text,
    with_addresses,
)
from sass121.asm.report import Report
from sass121.bits import WORD_BYTES, format_word
from sass121.codec import Codec, get_codec
from sass121.errors import InstructionError
from sass121.flow.references import References, find_references, may_hold_address
from sass121.isa.control import Control
from sass121.syntax.source import Line, terminal

_MOST_SPARSE = 64  # addresses for each word
_NO_DECLARATIONS = (
    "pasted text has no parameters, shared memory or constant data: "
    "declare them, or edit a listing from `disasm`"
)


def plain_lines(
    lines: Sequence[Line], arch: str | None, default_arch: str, report: Report, needs_cubin: bool
) -> list[Line]:
    own_arch, functions = read_functions(lines, arch, report)
    report.raise_errors()
    codec = get_codec(arch or own_arch or default_arch)
    plain = [lines[0]._replace(text=f".arch {own_arch}" if own_arch else "")]
    for function in functions:
        if function.name is not None:
            name = function.name.strip('"')
            plain.append(function.line._replace(text=f'.kernel "{name}"'))
        plain += _Rewriter(function, codec, report, needs_cubin).lines()
        if needs_cubin and not any(".param" in e.line.text.lower() for e in function.entries):
            report.warning(function.line, _NO_DECLARATIONS)
    return plain


@dataclass
class _Rewriter:
    function: PastedFunction
    codec: Codec
    report: Report
    needs_cubin: bool
    _targets: set[int] = field(default_factory=set)
    _indirect_jumps: list[Line] = field(default_factory=list)

    def lines(self) -> Iterator[Line]:
        rewritten: list[tuple[int, Line]] = []
        address, has_moved = 0, False
        for entry in self.function.entries:
            line = entry.line
            if entry.address is not None and (word := entry.word) is not None:
                has_moved |= entry.address - self._span.start != address
                line = line._replace(text=self._rewrite(line, word, entry.address, address))
            rewritten.append((-1 if entry.address is None else entry.address, line))
            address += WORD_BYTES * _is_instruction(line.text)
        self._refuse_lost_references(has_moved)
        rewritten.append((self._span.stop, self.function.line._replace(text="")))
        waiting = sorted(self._targets, reverse=True)
        for old_address, line in rewritten:
            while waiting and waiting[-1] <= old_address:
                yield line._replace(text=f"{_label(waiting.pop())}:")
            yield line

    @cached_property
    def _span(self) -> range:
        """The old addresses of the paste, with that of its end."""
        old = self.function.encoded
        return range(min(old, default=0), max(old, default=0) + 2 * WORD_BYTES, WORD_BYTES)

    @cached_property
    def _references(self) -> References:
        """They count from the function's start, so a paste from its middle leaves them alone."""
        old, nop = self.function.encoded, self.codec.encode("NOP")
        if self._span.start:
            return References()
        if len(self._span) > _MOST_SPARSE * (len(old) + 1):
            return References(obstacles=["too little of the function is pasted"])
        words = [old.get(address, nop) for address in self._span[:-1]]
        candidates = [a // WORD_BYTES for a in old if may_hold_address(old[a], self.codec)]
        return find_references(words, candidates, self.codec)

    def _rewrite(self, line: Line, word: int, old_address: int, address: int) -> str:
        numeric = with_addresses(line.text, self.function.labels)
        text = unedited_text(numeric, word, old_address, self.codec)
        if text is None:
            text = line.text.strip()
            if text[0] == ".":
                return text
            text = text if text[0] == "[" else f"{Control.from_word(word)} {text}"
        elif SYMBOLIC_OPERAND.search(numeric):
            message = "this symbol is not in the pasted text, so its address is not filled in"
            self.report.add(line.error(message, 0, "error" if self.needs_cubin else "warning"))
            return f".raw 0x{format_word(word)}"
        try:
            text = self._with_labels(line._replace(text=text), word, old_address, address)
        except InstructionError:
            return text  # it names a label, or else the assembler will report it
        own = terminal("REFERENCE").search(line.text)  # new lines may stand below that label
        return terminal("REFERENCE").sub(own[0], text) if own else text

    def _with_labels(self, line: Line, old_word: int, old_address: int, address: int) -> str:
        index, references, codec = old_address // WORD_BYTES, self._references, self.codec
        word = codec.encode(line.text, old_address, checked=False)
        target = codec.target_of(word, old_address)
        is_same_kind = codec.mnemonic_of(word) == codec.mnemonic_of(old_word)
        if is_same_kind and index in references.based:
            if index in (*references.indirect_branches, *references.indirect_calls):
                self._indirect_jumps.append(line)
            return with_label(codec.line(word, old_address), START) if not target else line.text
        if is_same_kind and references.return_addresses.get(index) == word >> 32 & 0xFFFFFFFF:
            target = references.return_addresses[index]
        if target is None:
            return line.text
        if target not in self._span:  # outside the paste, so it keeps its distance
            return codec.line(word, address)
        self._targets.add(target)
        return with_label(codec.line(word, old_address), _label(target))

    def _refuse_lost_references(self, has_moved: bool) -> None:
        for line in self._indirect_jumps if has_moved or self.needs_cubin else ():
            message = "the table of this jump is not in the pasted text: use `disasm` instead"
            self.report.error(line, message)
        for obstacle in self._references.obstacles if has_moved and self.needs_cubin else ():
            message = f"instructions were moved, and this cannot follow: {obstacle}"
            self.report.error(self.function.line, message)


def _is_instruction(text: str) -> bool:
    start = text.lstrip()[:4].lower()
    return not LABEL_LINE.match(text) and (start[0] != "." or start == ".raw")


def _label(address: int) -> str:
    return f".L_pasted_{address:04x}"
