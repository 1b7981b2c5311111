"""An assembler, encoder and numerics verifier for NVIDIA's sm_121 machine code.

The names exported here, and those that the manual's API page lists, are the public interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sass121.errors import SassError, SassWarning

if TYPE_CHECKING:
    from sass121.asm import assemble, disassemble
    from sass121.codec import Instruction, decode, encode

__all__ = ["Instruction", "SassError", "SassWarning", "assemble", "decode", "disassemble", "encode"]

# Imported on first use, so that each command pays only for the layers it needs.
_HOMES = {
    "assemble": "sass121.asm",
    "disassemble": "sass121.asm",
    "Instruction": "sass121.codec",
    "decode": "sass121.codec",
    "encode": "sass121.codec",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
