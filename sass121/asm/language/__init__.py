"""The kernel language: names, expressions, macros and loops over plain assembly."""

from sass121.asm.language.builder import KernelBuilder
from sass121.asm.language.lowering import expand

__all__ = ["KernelBuilder", "expand"]
