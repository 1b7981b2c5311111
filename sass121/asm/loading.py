"""The one place that tells a source from machine code, for every command that takes either."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sass121.cubin import Image, is_binary, load, read_cubin
from sass121.cubin.inputs import choose, format_of
from sass121.errors import SassError, warn
from sass121.files import decode_text

if TYPE_CHECKING:
    from sass121.asm.program import Program


class Loaded(NamedTuple):
    images: list[Image]
    program: "Program | None"  # if the input was a source


def load_input(
    data: bytes | str,
    name: str = "<input>",
    arch: str | None = None,
    kernels: Sequence[str] = (),
    **options: Any,
) -> Loaded:
    """The machine code of a binary, a list of words or a source. `options` are those of `build`.

    A source is not checked for hazards unless `check` is given. Its warnings are issued.
    """
    if isinstance(data, bytes) and is_binary(data):
        if options.get("defines"):
            raise SassError(f"{name} is machine code, and -D defines constants in a source")
        return Loaded(load(data, name, arch, kernels), None)
    program = assemble_input(data, name, arch, **{"check": False, **options})
    cubin = read_cubin(program.cubin)
    return Loaded(choose([Image(name, program.target, cubin.functions, cubin)], kernels), program)


def assemble_input(data: bytes | str, name: str, arch: str | None, **options: Any) -> "Program":
    """For a job that needs a source. Its warnings are issued."""
    from sass121.asm.program import build

    if isinstance(data, bytes) and is_binary(data):
        if format_of(data) == "unknown":
            raise SassError(f"{name} is not source text: it holds NUL or other control characters")
        raise SassError(f"{name} is not source text; `sass121 disasm` lists machine code")
    source = decode_text(data) if isinstance(data, bytes) else data
    program = build(source, arch, name=name, **options)
    for warning in program.warnings:
        warn(warning)
    return program
