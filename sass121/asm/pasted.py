"""Text pasted from `cuobjdump -sass` or `nvdisasm -hex`.

The control bits come from the encoding comments. A line that still says what its word says keeps
that word, with any bits that the text does not show; an edited line's text wins.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sass121.asm.draft import START
from sass121.asm.listing.code import spell, with_label
from sass121.asm.references import find_references, may_hold_address
from sass121.asm.report import Report
from sass121.bits import WORD_BYTES, format_word
from sass121.codec import Codec, get_codec
from sass121.cubin.inputs import UNNAMED_KERNEL
from sass121.errors import InstructionError
from sass121.isa.control import Control
from sass121.isa.targets import TARGETS
from sass121.syntax.source import Line, split_lines, terminal

MAX_ADDRESS = 1 << 26
_HALF = r"/\*[ \t\xa0]*0x([0-9a-f]{16})[ \t\xa0]*\*/"
_ENCODING = re.compile(_HALF, re.IGNORECASE)
_ENCODED_LINE = re.compile(rf";[ \t\xa0]*{_HALF}", re.IGNORECASE)
_ADDRESS = re.compile(r"\s*/\*([0-9a-f]{4,8})\*/", re.IGNORECASE)
_FUNCTION = re.compile(r"\s*(?:Function\s*:\s*|\.section\s+\.text\.)([^\s,]+)", re.IGNORECASE)
_SECTION = re.compile(r"\s*\.section\b", re.IGNORECASE)
_ARCH = re.compile(r"\s*(?:code for|\.target|\.arch|arch =)\s+(sm_\w+)", re.IGNORECASE)
_LABEL = re.compile(r"\s*([\w$.]+):\s*$")
# What the two programs print around the code.
_DECORATION = re.compile(
    r"\s*(?:\.{4,}|={4,}|fatbin .*|member .*|compressed|has debug info|[\w ]+ =.*"
    r"|\.(?:headerflags|elftype|sectioninfo|sectionflags|align|global|weak|type|size|other)\b.*)\s*$",
    re.IGNORECASE,
)
_ANNOTATION = re.compile(r"\(\*.*?\*\)")
_SYMBOLIC = re.compile(r"(?:`|32@\w+)\([^,;\]]*\)")


class PastedInstruction(NamedTuple):
    kernel: str
    address: int
    text: str  # with numbers for the labels whose addresses the paste shows
    word: int  # as in the encoding comments
    line: Line


class Paste(NamedTuple):
    arch: str | None
    instructions: list[PastedInstruction]


@dataclass
class _Entry:
    line: Line
    address: int | None = None
    halves: list[int] = field(default_factory=list)

    @property
    def word(self) -> int | None:
        return self.halves[1] << 64 | self.halves[0] if len(self.halves) == 2 else None


@dataclass
class _Function:
    name: str | None
    line: Line
    entries: list[_Entry] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)  # to their old addresses

    @property
    def encoded(self) -> dict[int, int]:
        return {
            entry.address: word
            for entry in self.entries
            if entry.address is not None and (word := entry.word) is not None
        }


def is_pasted(text: str) -> bool:
    return "/*" in text and _ENCODED_LINE.search(text) is not None


def read_pasted(text: str, name: str = "<pasted>") -> Paste:
    """The instructions that have a word."""
    report = Report()
    arch, functions = _read(split_lines(text, name), None, report)
    report.raise_errors()
    return Paste(
        arch,
        [
            PastedInstruction(
                function.name or UNNAMED_KERNEL,
                entry.address,
                _with_addresses(entry.line.text, function.labels).strip(" \t;"),
                word,
                entry.line,
            )
            for function in functions
            for entry in function.entries
            if entry.address is not None and (word := entry.word) is not None
        ],
    )


def unedited_text(text: str, word: int, address: int, codec: Codec) -> str | None:
    """The word's lossless line, if the text still says what the word does."""
    try:
        instruction = codec.decode(word, address)
    except InstructionError:
        return None
    parts = [re.escape(_squeeze(part)) for part in _SYMBOLIC.split(text)[:4]]
    is_same = re.fullmatch("-?0x[0-9a-f]+".join(parts), _squeeze(instruction.text))
    return str(instruction) if is_same else None


def plain_lines(
    lines: Sequence[Line], arch: str | None, default_arch: str, report: Report, needs_cubin: bool
) -> list[Line]:
    own_arch, functions = _read(lines, arch, report)
    codec = get_codec(arch or own_arch or default_arch)
    plain = [lines[0]._replace(text=f".arch {own_arch}" if own_arch else "")]
    for function in functions:
        if function.name is not None:
            plain.append(function.line._replace(text=f".kernel {spell(function.name)}"))
        plain += _Rewriter(function, codec, report, needs_cubin).lines()
        if needs_cubin and not any(".param" in e.line.text.lower() for e in function.entries):
            message = "pasted text has no parameters, shared memory or constant data: declare "
            report.warning(function.line, message + "them, or edit a listing from `disasm`")
    return plain


def _squeeze(text: str) -> str:
    return "".join(text.lower().replace(";", "").split())


def _with_addresses(text: str, labels: Mapping[str, int]) -> str:
    def number(match: re.Match[str]) -> str:
        address = labels.get(match[0][2:-1].strip().lower())
        return match[0] if address is None else hex(address)

    return terminal("REFERENCE").sub(number, text)


def _read(
    lines: Sequence[Line], wanted: str | None, report: Report
) -> tuple[str | None, list[_Function]]:
    """The functions for one target: the wanted one, or else the first that we have tables for."""
    by_arch: dict[str | None, list[_Function]] = {}
    arch: str | None = None
    function: _Function | None = None
    is_code = True
    for line in lines:
        if found := _ARCH.match(line.text):
            arch, function = found[1].lower(), None
        elif found := _FUNCTION.match(line.text):
            function, is_code = _Function(found[1], line), True
            by_arch.setdefault(arch, []).append(function)
        elif _SECTION.match(line.text):
            is_code = False
        elif is_code and not _DECORATION.match(line.text):
            if function is None and line.text.strip():
                function = _Function(None, line)
                by_arch.setdefault(arch, []).append(function)
            if function:
                _add_line(function, line)
    known = [name for name in by_arch if name is None or name in TARGETS]
    tables = TARGETS[wanted].tables if wanted in TARGETS else None
    fitting = [name for name in known if name and TARGETS[name].tables == tables]
    arch = wanted if wanted in fitting else next(iter([*fitting, *known, *by_arch]), None)
    if arch is not None and arch not in TARGETS:
        report.error(lines[0], f"the text is for {arch}, and the targets are {', '.join(TARGETS)}")
        report.raise_errors()
    for function in by_arch.get(arch, []):
        _place(function, report)
    return arch, by_arch.get(arch, [])


def _add_line(function: _Function, line: Line) -> None:
    halves = [int(half, 16) for half in _ENCODING.findall(line.original)]
    if line.text.strip():
        address = _ADDRESS.match(line.original)
        text = _ANNOTATION.sub(lambda match: " " * len(match[0]), line.text[:2000])
        entry = _Entry(line._replace(text=text + line.text[2000:]), halves=halves)
        entry.address = int(address[1], 16) if address else None
        function.entries.append(entry)
    elif len(halves) == 1 and line.original.lstrip().startswith("/*"):
        # A line inserted between the two halves of a word must not take the second.
        waiting = next((e for e in reversed(function.entries[-50:]) if e.halves), None)
        if waiting and len(waiting.halves) == 1:
            waiting.halves += halves


def _place(function: _Function, report: Report) -> None:
    """Give an address to each word that lost its own, and to each label."""
    following, waiting = 0, []
    for entry in function.entries:
        if label := _LABEL.match(entry.line.text):
            waiting.append(label[1].lower())
        elif entry.halves:
            entry.address = following if entry.address is None else entry.address
            if entry.word is None or entry.address % WORD_BYTES or entry.address > MAX_ADDRESS:
                report.error(
                    entry.line,
                    "a pasted word needs both its encoding comments, and an address that is "
                    f"a multiple of {WORD_BYTES} up to {MAX_ADDRESS:#x}",
                )
                entry.address = None
                continue
            function.labels |= dict.fromkeys(waiting, entry.address)
            following, waiting = entry.address + WORD_BYTES, []
    function.labels |= dict.fromkeys(waiting, following)


class _Rewriter:
    """Turns old addresses into labels, so that lines can be inserted and deleted."""

    def __init__(
        self, function: _Function, codec: Codec, report: Report, needs_cubin: bool
    ) -> None:
        self.function, self.codec, self.report, self.needs_cubin = (
            function,
            codec,
            report,
            needs_cubin,
        )
        self.old = old = function.encoded
        self.first = min(old, default=0)
        self.span = range(self.first, max(old, default=0) + WORD_BYTES + 1, WORD_BYTES)
        words = [codec.encode("NOP")] * (self.span[-1] // WORD_BYTES)
        for address, word in old.items():
            words[address // WORD_BYTES] = word
        candidates = [a // WORD_BYTES for a, word in old.items() if may_hold_address(word, codec)]
        self.references = find_references(words, candidates, codec)
        self.wanted: set[int] = set()

    def lines(self) -> Iterator[Line]:
        rewritten, address, has_moved = [], 0, False
        for entry in self.function.entries:
            text = entry.line.text.strip()
            if entry.address is not None and (word := entry.word) is not None:
                has_moved |= entry.address - self.first != address
                text = self._rewrite(entry.line, word, entry.address, address)
                rewritten.append((entry.address, entry.line._replace(text=text)))
            else:
                rewritten.append((-1, entry.line))
            is_instruction = not _LABEL.match(text) and (
                text[0] != "." or text[:4].lower() == ".raw"
            )
            address += WORD_BYTES * is_instruction
        self._refuse_lost_tables(has_moved)
        waiting = sorted(self.wanted, reverse=True)
        for old_address, line in (
            *rewritten,
            (MAX_ADDRESS * 2, self.function.line._replace(text="")),
        ):
            while waiting and waiting[-1] <= old_address:
                yield line._replace(text=f"{_label(waiting.pop())}:")
            yield line

    def _rewrite(self, line: Line, word: int, old_address: int, address: int) -> str:
        index, references = old_address // WORD_BYTES, self.references
        numeric = _with_addresses(line.text, self.function.labels)
        text = unedited_text(numeric, word, old_address, self.codec)
        if text is None:
            text = line.text.strip()
            text = text if text[0] in "[." else f"{Control.from_word(word)} {text}"
            if "`" in text:
                return text
        elif _SYMBOLIC.search(numeric) and index not in references.based:
            message = "the symbol here is not in the pasted text, so the word is kept as it was"
            self.report.add(line.error(message, 0, "error" if self.needs_cubin else "warning"))
            return f".raw 0x{format_word(word)}"
        try:
            return self._with_labels(text, word, old_address, address)
        except InstructionError:
            return text  # the assembler reports it

    def _with_labels(self, text: str, old_word: int, old_address: int, address: int) -> str:
        index, references = old_address // WORD_BYTES, self.references
        word = self.codec.encode(text, old_address, checked=False)
        target = self.codec.target_of(word, old_address)
        if text[0] == ".":
            return text
        text = self.codec.line(word, old_address) if target is not None else text
        if index in references.based and word == old_word and self.first == 0:
            return with_label(text, START)
        returns = references.return_addresses.get(index)
        if returns is not None and self.first == 0 and word >> 32 & 0xFFFFFFFF == returns:
            text, target = self.codec.line(word), returns
        if target is None:
            return text
        if target not in self.span:  # outside the paste, so it keeps its distance
            return self.codec.line(word, address)
        self.wanted.add(target)
        return with_label(text, _label(target))

    def _refuse_lost_tables(self, has_moved: bool) -> None:
        indirect = [*self.references.indirect_branches, *self.references.indirect_calls]
        for entry in self.function.entries if has_moved or self.needs_cubin else ():
            if entry.address is not None and entry.address // WORD_BYTES in indirect:
                message = "the table of this jump is not in the pasted text: use `disasm` instead"
                self.report.error(entry.line, message)


def _label(address: int) -> str:
    return f".L_pasted_{address:04x}"
