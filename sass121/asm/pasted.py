"""Text pasted from `cuobjdump -sass` or `nvdisasm -hex`.

The control bits come from the encoding comments. A line that still says what its word says keeps
that word, with any bits that the text does not show; an edited line's text wins.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sass121.asm.report import Report
from sass121.bits import WORD_BYTES
from sass121.codec import Codec
from sass121.cubin.inputs import UNNAMED_KERNEL
from sass121.errors import InstructionError
from sass121.isa.targets import TARGETS
from sass121.syntax.source import Line, split_lines, terminal

MAX_ADDRESS = 1 << 26
MAX_LINE_LENGTH = 1 << 14
_HALF = r"/\*[ \t\xa0]*0x([0-9a-f]{16})[ \t\xa0]*\*/"
_ENCODING = re.compile(_HALF, re.IGNORECASE)
_ENCODED_LINE = re.compile(rf";[ \t\xa0]*{_HALF}", re.IGNORECASE)
_ADDRESS = re.compile(r"\s*/\*([0-9a-f]{4,8})\*/", re.IGNORECASE)
_FUNCTION = re.compile(
    r"\s*(?:Function\s*:\s*|\.kernel\s+|\.section\s+\.text\.)([^\s,]+)", re.IGNORECASE
)
_SECTION = re.compile(r"\s*\.section\b", re.IGNORECASE)
_ARCH = re.compile(r"\s*(?:code for|\.target|\.arch|arch =)\s+sm_(\w+)", re.IGNORECASE)
_OLD_ARCH = re.compile(r"\s*\.headerflags.*?EF_CUDA_SM(\d+)")  # all that names it in CUDA 12's
LABEL_LINE = re.compile(r"\s*([\w$.]+):\s*$")
# What the two programs print around the code.
_DECORATION = re.compile(
    r"\s*+(?:\.{4,}|={4,}|\$ .*|fatbin .*|member .*|compressed|has debug info|[\w ]+ =.*"
    r"|\.(?:headerflags|elftype|sectioninfo|sectionflags|align|global|weak|type|size|other)\b.*)\s*$",
    re.IGNORECASE,
)
_ANNOTATION = re.compile(r"\(\*.*?\*\)")
_ANY_OFFSET = r"(?:\+?-?0x[0-9a-f]+)?"  # what a word shows in place of a symbol
SYMBOLIC_OPERAND = re.compile(r"(?:`|32@\w+)\([^,;\]]*\)")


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
class Entry:
    line: Line
    address: int | None = None
    halves: list[int] = field(default_factory=list)

    @property
    def word(self) -> int | None:
        return self.halves[1] << 64 | self.halves[0] if len(self.halves) == 2 else None


@dataclass
class PastedFunction:
    name: str | None
    line: Line
    entries: list[Entry] = field(default_factory=list)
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
    arch, functions = read_functions(split_lines(text, name), None, report)
    report.raise_errors()
    return Paste(
        arch,
        [
            PastedInstruction(
                function.name or UNNAMED_KERNEL,
                entry.address,
                with_addresses(entry.line.text, function.labels).strip(" \t;"),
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
    parts = [
        re.escape(_squeeze(part).removesuffix("+")) for part in SYMBOLIC_OPERAND.split(text)[:4]
    ]
    is_same = re.fullmatch(_ANY_OFFSET.join(parts), _squeeze(instruction.text))
    return str(instruction) if is_same else None


def _squeeze(text: str) -> str:
    return "".join(text.lower().replace(";", "").split())


def with_addresses(text: str, labels: Mapping[str, int]) -> str:
    def number(match: re.Match[str]) -> str:
        address = labels.get(match[0][2:-1].strip().lower())
        return match[0] if address is None else hex(address)

    return terminal("REFERENCE").sub(number, text)


def read_functions(
    lines: Sequence[Line], wanted: str | None, report: Report
) -> tuple[str | None, list[PastedFunction]]:
    """The functions for one target: the wanted one, or else the first that we have tables for."""
    by_arch = _read_all(lines, report)
    known = [name for name in by_arch if name in TARGETS]
    tables = TARGETS[wanted].tables if wanted in TARGETS else None
    fitting = [name for name in known if name and TARGETS[name].tables == tables]
    arch = wanted if wanted in fitting else next(iter([*fitting, *known, *by_arch]))
    if arch is not None and arch not in TARGETS:
        report.error(lines[0], f"the text is for {arch}, and the targets are {', '.join(TARGETS)}")
        report.raise_errors()
    for function in by_arch[arch]:
        _place(function, report)
    return arch, by_arch[arch]


def _read_all(lines: Sequence[Line], report: Report) -> dict[str | None, list[PastedFunction]]:
    """By target. What stands before the first mention of one belongs to that one."""
    functions: list[PastedFunction] = []
    by_arch: dict[str | None, list[PastedFunction]] = {}
    is_code = True
    for line in lines:
        if found := _ARCH.match(line.text) or (None if by_arch else _OLD_ARCH.match(line.text)):
            functions = by_arch.setdefault(f"sm_{found[1].lower()}", [] if by_arch else functions)
        elif found := _FUNCTION.match(line.text):
            functions.append(PastedFunction(found[1], line))
            is_code = True
        elif _SECTION.match(line.text):
            is_code = False
        elif not is_code or _DECORATION.match(line.text):
            pass
        elif len(line.text) > MAX_LINE_LENGTH:
            report.error(line, f"a pasted line may have {MAX_LINE_LENGTH} characters")
        elif functions or line.text.strip():
            if not functions:
                functions.append(PastedFunction(None, line))
            _add_line(functions[-1], line)
    return by_arch or {None: functions}


def _add_line(function: PastedFunction, line: Line) -> None:
    halves = [int(half, 16) for half in _ENCODING.findall(line.original)]
    if line.text.strip():
        address = _ADDRESS.match(line.original)
        text = _ANNOTATION.sub(lambda match: " " * len(match[0]), line.text)
        entry = Entry(line._replace(text=text), halves=halves)
        entry.address = int(address[1], 16) if address else None
        function.entries.append(entry)
    elif len(halves) == 1 and line.original.lstrip().startswith("/*"):
        # A line inserted between the two halves of a word must not take the second.
        waiting = next((e for e in reversed(function.entries[-50:]) if e.halves), None)
        if waiting and len(waiting.halves) == 1:
            waiting.halves += halves


def _place(function: PastedFunction, report: Report) -> None:
    """Give an address to each word that lost its own, and to each label."""
    following, waiting = 0, []
    for entry in function.entries:
        if label := LABEL_LINE.match(entry.line.text):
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
