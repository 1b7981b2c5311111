"""A snippet from `x` to `y`, assembled into the kernel that sweeps it."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sass121.asm import build
from sass121.bits import WORD_BYTES, pack_words
from sass121.codec import get_codec
from sass121.errors import Diagnostic, SourceError, warn
from sass121.files import read_text
from sass121.isa.control import CONTROL_MASK
from sass121.numerics.function import Function
from sass121.syntax.source import split_lines

_PLACE = "// SNIPPET\n"
_KERNEL_DIRECTIVE = re.compile(r"\s*(\.kernel|\.param|\.arch)\b", re.IGNORECASE)


class Snippet(NamedTuple):
    cubin: bytes
    words: list[int]  # the snippet's own
    address: int
    x: int  # the numbers of the registers
    y: int
    code: str  # a hash of the words, less their control bits


def hash_code(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()[:16]


def code_of(function: Function, arch: str) -> str:
    """A hash of the code under test: a snippet's words, or the text of CUDA code."""
    if function.language == "cuda":
        return hash_code(function.source.encode())
    return assemble_snippet(function, arch).code


def assemble_snippet(function: Function, arch: str) -> Snippet:
    name = str(function.path or function.name)
    for line in split_lines(function.source, name):
        if directive := _KERNEL_DIRECTIVE.match(line.text):
            message = f"a snippet has no {directive[1]}: it only computes the register y from x"
            raise SourceError([line.error(message)])
    head, tail = read_text(Path(__file__).with_name("snippet.sass")).split(_PLACE)
    skipped = head.count("\n")
    try:
        program = build(f"{head}{function.source}\n{tail}", arch, name=name)
    except SourceError as error:
        raise SourceError(_moved(error.diagnostics, name, skipped)) from None
    for warning in _moved(program.warnings, name, skipped):
        warn(warning)
    (kernel,), (lines,) = program.functions, program.positions.values()
    # The snippet lies between the kernel's own writes of y and x, and the two steps that store it.
    first = next(n for n, line in enumerate(lines) if "MOV x, sweep_bits" in line.original) + 1
    store = next(n for n, line in enumerate(lines) if "STG.E global[sweep_" in line.original)
    words, decode = kernel.words, get_codec(arch).decode
    y, x = (decode(word).operands[0].registers[0].number for word in words[first - 2 : first])
    code = words[first : store - 1]
    if not code:
        raise SourceError([Diagnostic(name, 1, 1, "the snippet has no instructions")])
    digest = hash_code(pack_words(word & ~CONTROL_MASK for word in code))
    return Snippet(program.cubin, code, first * WORD_BYTES, x, y, digest)


def _moved(diagnostics: Iterable[Diagnostic], name: str, skipped: int) -> list[Diagnostic]:
    """With the lines numbered as in the snippet's own file."""

    def place(match: re.Match[str]) -> str:
        line = int(match[1]) - skipped
        return f"at {name}:{line}" if line > 0 else "by the kernel around the snippet"

    return [
        d._replace(
            line=max(d.line - skipped, 1) if d.file == name else d.line,
            message=re.sub(rf"at {re.escape(name)}:(\d+)", place, d.message),
        )
        for d in diagnostics
    ]
