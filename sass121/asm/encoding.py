"""Lines of plain statements to drafts of functions."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sass121.asm.draft import DIRECTIVES, Draft
from sass121.asm.report import Report
from sass121.bits import WORD_BYTES
from sass121.codec import get_codec
from sass121.cubin.elf import printable
from sass121.cubin.inputs import UNNAMED_KERNEL
from sass121.errors import InstructionError
from sass121.flow.references import counts_from_next_word
from sass121.isa.control import CONTROL_MASK
from sass121.isa.targets import Target
from sass121.syntax.directive import Directive, suggest
from sass121.syntax.instruction import MAX_INSTRUCTION_LENGTH
from sass121.syntax.source import (
    Line,
    Statement,
    lone_token,
    parse_statement,
    terminal,
)

_KERNEL_NAME = re.compile(r"[!-~]{1,16384}")
_LAST_WORD = re.compile(r"(?<=[\s,])[A-Za-z_$.][\w$.]*(?=\s*;?\s*$)")
_STAND_IN = 0x10  # any target will do for finding an instruction's other bits


class _Labelled(NamedTuple):
    operand: re.Match[str]
    label: str
    branch: int | None  # the word, if the label is its relative target


class Encoder:
    def __init__(self, target: Target, report: Report, is_listing: bool = False) -> None:
        self.target, self.report, self.is_listing = target, report, is_listing
        self.codec = get_codec(target.name)
        self.drafts: dict[str, Draft] = {}
        self.stopped_at: Line | None = None  # the first line after a listing's code
        self._stops = (".origin", ".elf", ".end") if is_listing else ()
        self._draft: Draft | None = None
        self._postponed: list[tuple[int, str, int]] = []  # they wait for their function's labels
        self._known: dict[str, int] = {}  # whole lines that mean the same at any address
        self._labelled: dict[str, _Labelled | None] = {}
        self._branches: dict[str, int | None] = {}
        self._flips: dict[tuple[int, int], int] = {}  # the bits that give a branch a distance

    def read(self, lines: Sequence[Line]) -> list[Draft]:
        known = self._known
        for line in lines:
            word = known.get(line.text)
            if word is not None and (draft := self._draft):
                draft.words.append(word)
                draft.lines.append(line)
                continue
            try:
                self._read_line(line)
            except InstructionError as error:
                self.report.refusal(line, error)
            if self.stopped_at:
                break
        self._finish_function()
        return list(self.drafts.values())

    def _read_line(self, line: Line) -> None:
        text = line.text
        kind, token = lone_token(text)
        if kind == "INSTRUCTION":
            draft = self._draft or self._current(line)
            if self._read_instruction(draft, line, token, len(text) - len(token)):
                self._known[text] = draft.words[-1]
        elif kind == "LABEL":
            self._current(line).define(token[:-1], len(text) - len(token))
        elif text and not text.isspace():
            self._read_statement(line, parse_statement(text))

    def _current(self, line: Line) -> Draft:
        if self._draft is None:
            self._draft = Draft(UNNAMED_KERNEL, line, is_declared=False)
            self.drafts[UNNAMED_KERNEL] = self._draft
        return self._draft

    def _read_statement(self, line: Line, statement: Statement) -> None:
        for label in statement.labels:
            self._current(line).define(*label)
        if statement.directive:
            self._read_directive(line, statement.directive)
        elif statement.instruction:
            draft = self._current(line)
            if statement.mark:
                draft.marks.setdefault(statement.mark.upper(), []).append(draft.size)
            self._read_instruction(draft, line, *statement.instruction)

    def _read_directive(self, line: Line, directive: Directive) -> None:
        name = directive.name
        if name in self._stops:
            self.stopped_at = line
        elif name == ".kernel" or (name == ".function" and self.is_listing):
            self._start_function(line, directive)
        elif name in DIRECTIVES:
            self._current(line).apply(directive, line, self.target)
        elif name == ".listing":
            raise directive.error(
                "a file can hold one listing, at its start; "
                "choose one cubin with the --kernel or --cubin option of disasm"
            )
        elif name != ".arch":  # which was read before the target was known
            known = (".arch", ".kernel", *DIRECTIVES)
            raise directive.error(f"unknown directive {name}{suggest(name, known)}")

    def _start_function(self, line: Line, directive: Directive) -> None:
        self._finish_function()
        previous, self._draft = self._draft, Draft("", line, is_kernel=directive.name == ".kernel")
        if previous and not previous.is_declared:
            self.report.error(previous.line, "this stands before the first .kernel")
        (argument,) = directive.expect(1)
        self._draft.name = name = argument.name("a kernel's name")
        if not self.is_listing and not _KERNEL_NAME.fullmatch(name):
            raise argument.error("a kernel's name is 1 to 16384 ASCII characters, with no space")
        if name in self.drafts and self.drafts[name].is_declared:
            raise argument.error(f"kernel {printable(name)} is defined twice")
        self.drafts[name] = self._draft

    def _read_instruction(self, draft: Draft, line: Line, text: str, offset: int) -> bool:
        """Add its word. True if that word is final, and right at any other address too."""
        position, has_control = len(draft.words), text[0] in "[."
        draft.words.append(0)
        draft.lines.append(line)
        if not has_control:
            draft.unscheduled.append(position)
        if len(text) > MAX_INSTRUCTION_LENGTH:
            limit = f"an instruction may have {MAX_INSTRUCTION_LENGTH} characters"
            raise InstructionError(f"{limit}, not {len(text)}", offset)
        if "`" not in text:
            try:
                word = draft.words[position] = self.codec.encode(text, position * WORD_BYTES)
                return has_control and self.codec.target_of(word, 0) is None
            except InstructionError:
                pass  # it may end in a bare label; if not, the second try reports it
        self._postponed.append((position, text, offset))
        return False

    def _finish_function(self) -> None:
        draft, postponed, self._postponed = self._draft, self._postponed, []
        if draft is None:
            return
        for position, text, offset in postponed:
            try:
                draft.words[position] = self._resolve(draft, position, text, offset)
            except InstructionError as error:
                self.report.refusal(draft.lines[position], error, offset)

    def _resolve(self, draft: Draft, position: int, text: str, offset: int) -> int:
        address = position * WORD_BYTES
        if text not in self._labelled:
            self._labelled[text] = self._find_label(text)
        if labelled := self._labelled[text]:
            operand, label, branch = labelled
            value = draft.address_of(label, operand.start())
            if branch is not None:
                return self._retarget(branch, address, value)
            if self._is_based(_substitute(operand, _STAND_IN)):
                value -= address + WORD_BYTES
            text = _substitute(operand, value)
        try:
            return self.codec.encode(text, address)
        except InstructionError as error:
            word = self.codec.encode(text, address, checked=False)
            draft.faults.append(draft.lines[position].error(str(error), offset + error.offset))
            return word

    def _find_label(self, text: str) -> _Labelled | None:
        reference = terminal("REFERENCE").search(text)
        operand = reference or _LAST_WORD.search(text)
        branch = self._branch(_substitute(operand, _STAND_IN)) if operand else None
        if reference:
            return _Labelled(reference, reference[0][2:-1].strip(), branch)
        return _Labelled(operand, operand[0], branch) if operand and branch is not None else None

    def _branch(self, text: str) -> int | None:
        """The word at address 0, if the stand-in in the text is its relative target."""
        if text not in self._branches:
            try:
                word = self.codec.encode(text)
                is_branch = self.codec.target_of(word, 0) == _STAND_IN
                self._branches[text] = word if is_branch else None
            except InstructionError:
                self._branches[text] = None
        return self._branches[text]

    def _retarget(self, branch: int, address: int, target: int) -> int:
        key = (branch & ~CONTROL_MASK, target - address)
        if key not in self._flips:
            self._flips[key] = self.codec.retarget(branch, address, target) ^ branch
        return branch ^ self._flips[key]

    def _is_based(self, text: str) -> bool:
        return counts_from_next_word(self.codec.encode(text, checked=False), self.codec)


def _substitute(operand: re.Match[str], value: int) -> str:
    """The text with a number for this operand, padded so that later columns stay."""
    text = operand.string
    return text[: operand.start()] + hex(value).ljust(len(operand[0])) + text[operand.end() :]
