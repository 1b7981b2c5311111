"""Source to cubin, and cubin to source."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sass121.asm.listing.writer import write_listing
from sass121.asm.program import Program, build
from sass121.cubin import Image, is_binary, load, read_cubin
from sass121.cubin.inputs import choose
from sass121.files import decode_text

if TYPE_CHECKING:
    from sass121.hazards import Measured

__all__ = ["Program", "assemble", "build", "disassemble", "load_any"]


def assemble(
    source: str,
    arch: str | None = None,
    *,
    check: bool = True,
    checked: bool = True,
    name: str = "<source>",
) -> bytes:
    """A cubin for `arch`: by default the source's own `.arch`, or else sm_121.

    `build` also gives the warnings. `name` is the source's path, for diagnostics and includes.
    """
    return build(source, arch, name=name, check=check, checked=checked).cubin


def disassemble(cubin_bytes: bytes) -> str:
    """A listing that `assemble` turns back into the same bytes."""
    cubin = read_cubin(cubin_bytes)
    return write_listing(Image("<cubin>", cubin.target, cubin.functions, cubin)).text


def load_any(
    data: bytes,
    name: str = "<input>",
    arch: str | None = None,
    kernels: Sequence[str] = (),
    latencies: "Measured | None" = None,
) -> list[Image]:
    """As `cubin.load`, but a source is assembled first, with no check for hazards."""
    if is_binary(data):
        return load(data, name, arch, kernels)
    program = build(decode_text(data), arch, name=name, check=False, latencies=latencies)
    cubin = read_cubin(program.cubin)
    return choose([Image(name, program.target, cubin.functions, cubin)], kernels)
