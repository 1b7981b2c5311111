"""Lines grouped into blocks, and cut into the fields in which names may stand."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from sass121.asm.language.limits import MAX_NESTING
from sass121.errors import SourceError
from sass121.syntax.source import Line

_OPENERS = ("macro", "repeat", "for", "if", "scope")
_LABEL = re.compile(r"([\w.$]+):")
_HEAD = re.compile(
    r"\s*(?P<labels>(?:[\w.$]+:\s*)*)(?P<prefix>\[[^\]]*\]\s*)?"
    r"(?:@(?P<guard>!?\s*\S+)\s+)?(?P<head>[^\s;]*)\s*"
)
_DELIMITER = re.compile(r'"[^"]*"|[][(){},]')


class Field(NamedTuple):
    offset: int
    text: str


class Fields(NamedTuple):
    """`labels: [prefix] @guard head rest;`"""

    labels: tuple[str, ...]
    start: int  # of all that follows the labels
    has_prefix: bool
    guard: Field | None
    head: Field
    rest: Field

    @property
    def keyword(self) -> str | None:
        """A directive's name, without its dot and its suffixes."""
        head = self.head.text.lower()
        return head[1:].partition(".")[0] if head.startswith(".") and head != ".raw" else None

    def named_parts(self) -> list[Field]:
        """Those of an instruction in which names may stand."""
        return [*([self.guard] if self.guard else []), *self.operands()]

    def operands(self) -> Iterator[Field]:
        """The rest, split at the commas outside brackets."""
        offset, text = self.rest
        depth, commas = 0, []
        for match in _DELIMITER.finditer(text):
            depth += (match[0] in "([{") - (match[0] in ")]}")
            if match[0] == "," and not depth:
                commas.append(match.start())
        for before, end in zip([-1, *commas], [*commas, len(text)], strict=True) if text else ():
            operand = text[before + 1 : end].lstrip()
            yield Field(offset + end - len(operand), operand.rstrip())


@dataclass
class Block:
    """A line, and its body if it opens one. An `.if` goes on in `otherwise`."""

    line: Line
    body: list["Block"] = field(default_factory=list)
    otherwise: list["Block"] = field(default_factory=list)


@lru_cache(maxsize=1 << 14)
def split_fields(text: str) -> Fields:
    match = _HEAD.match(text)
    assert match  # every part of the pattern is optional
    return Fields(
        tuple(_LABEL.findall(match["labels"])),
        match.end("labels"),
        bool(match["prefix"]),
        Field(match.start("guard"), match["guard"]) if match["guard"] else None,
        Field(match.start("head"), match["head"]),
        Field(match.end(), text[match.end() :].rstrip().removesuffix(";").rstrip()),
    )


def group_blocks(lines: Iterable[Line]) -> list[Block]:
    top: list[Block] = []
    body = top
    # For each open block: itself, the body that holds it, and its latest branch.
    stack: list[tuple[Block, list[Block], Block]] = []
    for line in lines:
        if not line.text.strip():
            continue
        block, fields = Block(line), split_fields(line.text)
        keyword = fields.keyword
        if keyword in ("end", "else", "scope") and fields.rest.text:
            raise _refusal(line, f"nothing may follow .{keyword} on its line")
        if keyword in ("end", "elif", "else") and fields.labels:
            raise _refusal(line, f"a label cannot stand on the line of .{keyword}")
        if keyword == "end":
            if not stack:
                raise _refusal(line, ".end closes no block")
            body = stack.pop()[1]
        elif keyword in ("elif", "else"):
            if not stack or split_fields(stack[-1][2].line.text).keyword not in ("if", "elif"):
                raise _refusal(line, f".{keyword} must follow an .if or an .elif")
            opener, outer, latest = stack.pop()
            latest.otherwise.append(block)
            stack.append((opener, outer, block))
            body = block.body
        else:
            body.append(block)
            if keyword in _OPENERS:
                if len(stack) == MAX_NESTING:
                    raise _refusal(line, f"blocks nest deeper than the limit of {MAX_NESTING}")
                stack.append((block, body, block))
                body = block.body
    if stack:
        raise _refusal(stack[-1][0].line, "this block has no .end")
    return top


def own_labels(body: Iterable[Block]) -> set[str]:
    """The labels of a body and of its conditional parts, which open no scope."""
    labels: set[str] = set()
    blocks = list(body)
    for block in blocks:
        fields = split_fields(block.line.text)
        labels.update(fields.labels)
        if fields.keyword in ("if", "elif", "else"):
            blocks += (*block.body, *block.otherwise)
    return labels


def _refusal(line: Line, message: str) -> SourceError:
    return SourceError([line.error(message, split_fields(line.text).head.offset)])
