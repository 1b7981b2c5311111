"""Source text to a cubin."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from sass121.asm.collector import collector_paused
from sass121.asm.draft import Draft
from sass121.asm.encoding import Encoder
from sass121.asm.header import Preamble, read_preamble, starts_listing
from sass121.asm.listing.assembly import finish_listing
from sass121.asm.parameters import Declared
from sass121.asm.pasted import is_pasted
from sass121.asm.pasted_source import plain_lines
from sass121.asm.report import Report
from sass121.asm.resources import as_function, measure, with_trailer
from sass121.bits import WORD_BYTES, pack_words
from sass121.codec import get_codec
from sass121.cubin import Cubin, Function, read_cubin
from sass121.cubin.elf import printable
from sass121.cubin.writer import write_cubin
from sass121.errors import Diagnostic
from sass121.isa.targets import DEFAULT_ARCH, Target
from sass121.syntax.source import Line, split_lines

if TYPE_CHECKING:
    from sass121.hazards import Measured


class Program(NamedTuple):
    target: Target
    cubin: bytes
    functions: list[Function]
    positions: dict[str, list[Line]]  # by function, the line of each instruction that was written
    parameters: dict[str, list[Declared]]  # by function, with their names and types
    warnings: list[Diagnostic]
    format: str  # the kind of file that a listing was made from
    is_fragment: bool  # bare instructions, which may run off their end


@collector_paused()
def build(
    source: str,
    arch: str | None = None,
    *,
    name: str = "<source>",
    check: bool = True,
    checked: bool = True,
    fragment: bool = False,
    keep_mercury: bool | None = None,
    default_arch: str = DEFAULT_ARCH,
    latencies: "Measured | None" = None,
) -> Program:
    """Assemble a source, a listing, or text pasted from cuobjdump or nvdisasm.

    `check` looks for hazards, and `checked` is the encoder's. With `fragment`, only the words
    matter, so instructions outside any `.kernel` get nothing appended and need no EXIT.
    `default_arch` is the target when neither `arch` nor the source gives one.
    """
    report = Report()
    lines = split_lines(source, name)
    if is_paste := not starts_listing(lines) and is_pasted(source):
        lines = plain_lines(lines, arch, default_arch, report, needs_cubin=not fragment)
    preamble = read_preamble(lines, arch, default_arch, report)
    assembly = _Assembly(preamble, report, checked)
    if preamble.is_listing:
        cubin = assembly.from_listing(lines, fragment, keep_mercury)
    else:
        cubin = assembly.from_source(lines, fragment, is_paste)
    cubin = assembly.settle_control_bits(cubin, check, latencies)
    report.raise_errors()
    drafts = {printable(draft.name): draft for draft in assembly.drafts.values()}
    return Program(
        target=preamble.target,
        cubin=cubin.data,
        functions=cubin.functions,
        positions={name: draft.lines for name, draft in drafts.items()},
        parameters={name: draft.parameters for name, draft in drafts.items()},
        warnings=report.warnings,
        format=preamble.format,
        is_fragment=assembly.is_fragment,
    )


@dataclass
class _Assembly:
    preamble: Preamble
    report: Report
    checked: bool
    is_fragment: bool = False
    drafts: dict[int, Draft] = field(default_factory=dict)  # by section
    changed: set[str] = field(default_factory=set)  # all but a listing's unedited functions

    def from_source(self, lines: list[Line], fragment: bool, is_paste: bool) -> Cubin:
        if not is_paste:
            from sass121.asm.language import expand

            lines = expand(lines, self.preamble.target)
        drafts = Encoder(self.preamble.target, self.report).read(lines)
        self.is_fragment = fragment and (is_paste or not any(d.is_declared for d in drafts))
        self._note_changes(drafts, {draft.name for draft in drafts})
        return self._from_nothing(drafts, needs_trailer=not self.is_fragment)

    def from_listing(self, lines: list[Line], fragment: bool, keep_mercury: bool | None) -> Cubin:
        preamble, report = self.preamble, self.report
        encoder = Encoder(preamble.target, report, is_listing=True)
        drafts = encoder.read(lines[preamble.line.number :])
        rest = lines[encoder.stopped_at.number - 1 :] if encoder.stopped_at else []
        cubin, self.drafts, self.changed = finish_listing(
            drafts, rest, preamble.target, report, self.checked, keep_mercury
        )
        if cubin is not None:
            return cubin
        self.is_fragment = preamble.format != "cubin"
        if not (fragment or self.is_fragment):
            report.error(lines[-1], "the listing has no .elf part, so it cannot become a cubin")
        return self._from_nothing(drafts, needs_trailer=False)

    def settle_control_bits(self, cubin: Cubin, check: bool, latencies: "Measured | None") -> Cubin:
        """Schedule the instructions that have no prefix, and check the functions that changed."""
        data = None
        functions = dict(zip(cubin.index.parts, cubin.functions, strict=True))
        for number, draft in self.drafts.items():
            if not (draft.unscheduled or (check and draft.name in self.changed)):
                continue
            from sass121 import hazards

            code = hazards.Code.of(functions[number], cubin.target, self.is_fragment)
            code = code._replace(words=draft.words)
            if draft.unscheduled:
                keep = set(range(len(draft.words))).difference(draft.unscheduled)
                code = code._replace(words=hazards.schedule(code, keep, latencies))
                data = data or bytearray(cubin.data)
                start = cubin.elf.sections[number].offset
                data[start : start + draft.size] = pack_words(code.words)
            for finding in hazards.check(code, latencies) if check else ():
                index = finding.address // WORD_BYTES
                line = draft.lines[index] if index < len(draft.lines) else draft.line
                is_allowed = not self.checked and finding.kind == "misaligned"
                severity = "warning" if is_allowed else finding.severity
                self.report.add(line.error(finding.message, 0, severity))
        return cubin if data is None else read_cubin(bytes(data))

    def _note_changes(self, drafts: list[Draft], changed: set[str]) -> None:
        self.changed = changed
        for draft in drafts:
            for fault in draft.faults if self.checked and draft.name in changed else ():
                self.report.add(fault)

    def _from_nothing(self, drafts: list[Draft], needs_trailer: bool) -> Cubin:
        target, report = self.preamble.target, self.report
        for draft in drafts:
            if not draft.words and not report.errors:
                report.error(draft.line, f"kernel {printable(draft.name)} has no instructions")
        if not drafts and not report.errors:
            report.error(self.preamble.line, "the source has no instructions")
        report.raise_errors()
        codec = get_codec(target.name)
        functions = [as_function(draft, target, measure(draft.words, codec)) for draft in drafts]
        if needs_trailer:
            functions = [replace(f, code=with_trailer(f.code, codec)) for f in functions]
        cubin = read_cubin(write_cubin(functions, target))
        self.drafts = dict(zip(cubin.index.parts, drafts, strict=True))
        return cubin
