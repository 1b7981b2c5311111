"""The kernel language: names, expressions, macros and loops over plain assembly."""

from sass121.asm.language.builder import KernelBuilder

__all__ = ["KernelBuilder"]
