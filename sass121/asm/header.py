"""What has to be known before any instruction is read: the kind of source, and its target."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from sass121.asm.listing.format import VERSION
from sass121.asm.report import Report
from sass121.errors import InstructionError, SassError
from sass121.isa.targets import Target, get_target
from sass121.syntax.directive import Directive
from sass121.syntax.source import Line, parse_directive

FORMATS = ("cubin", "raw", "hex")
_LISTING = re.compile(r"[ \t]*\.listing\b", re.IGNORECASE)
_ARCH = re.compile(r"[ \t]*\.arch\b", re.IGNORECASE)
_LISTING_HEAD_LINES = 100


class Preamble(NamedTuple):
    line: Line  # the first that is not blank
    target: Target
    is_listing: bool
    format: str


def starts_listing(lines: Sequence[Line]) -> bool:
    return _LISTING.match(_first(lines).text) is not None


def read_preamble(
    lines: Sequence[Line], arch: str | None, default_arch: str, report: Report
) -> Preamble:
    """`arch` may name a variant of the source's own target, but not a target of another kind."""
    first, is_listing = _first(lines), starts_listing(lines)
    target = get_target(arch) if arch else None
    form, line = "cubin", first
    try:
        if is_listing:
            form = _listing_format(parse_directive(first.text))
        start = lines.index(first)
        for line in islice(lines, start, start + _LISTING_HEAD_LINES if is_listing else None):
            if _ARCH.match(line.text):
                target = _agree(parse_directive(line.text), target, is_listing and form == "cubin")
    except InstructionError as error:
        report.refusal(line, error)
        report.raise_errors()
    return Preamble(first, target or get_target(default_arch), is_listing, form)


def _first(lines: Sequence[Line]) -> Line:
    return next((line for line in lines if line.text.strip()), lines[0])


def _listing_format(directive: Directive) -> str:
    version = directive.arguments[0] if directive.arguments else directive.expect(1)[0]
    if version.number("a listing's version") != VERSION:
        raise version.error(f"this is a listing of version {version.text}; we read {VERSION}")
    directive.expect(1, 1, ["format"])
    form = directive.options.get("format")
    if form and form.text.lower() not in FORMATS:
        raise form.error(f"the formats are {', '.join(FORMATS)}")
    return form.text.lower() if form else "cubin"


def _agree(directive: Directive, asked: Target | None, is_cubin: bool) -> Target:
    (argument,) = directive.expect(1)
    try:
        own = get_target(argument.text.lower())
    except SassError as error:
        raise argument.error(str(error)) from None
    if asked and (asked.number != own.number if is_cubin else asked.tables != own.tables):
        raise argument.error(f"this is for {own.name}, and {asked.name} was asked for")
    return own if is_cubin or asked is None else asked
