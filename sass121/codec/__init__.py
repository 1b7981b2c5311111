"""Instructions to words and back, driven by the tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from operator import index
from pathlib import Path

from sass121.codec.codec import Codec
from sass121.codec.instruction import Instruction, Operand, Register
from sass121.errors import SourceError
from sass121.isa.table import Table, TableFile, shipped_files
from sass121.isa.targets import DEFAULT_ARCH, TABLE_TAGS

__all__ = [
    "Codec",
    "Instruction",
    "Operand",
    "Register",
    "decode",
    "encode",
    "extra_tables",
    "get_codec",
]

_extra_files: tuple[TableFile, ...] = ()


def encode(text: str, arch: str = DEFAULT_ARCH, address: int = 0, checked: bool = True) -> int:
    """All 128 bits of one instruction. `checked=False` lets through what would fault."""
    return get_codec(arch).encode(text, index(address), checked)


def decode(word: int, arch: str = DEFAULT_ARCH, address: int = 0) -> Instruction:
    return get_codec(arch).decode(index(word), index(address))


def get_codec(arch: str = DEFAULT_ARCH) -> Codec:
    return _codec(arch, _extra_files)


@lru_cache(maxsize=32)
def _codec(arch: str, extra_files: tuple[TableFile, ...]) -> Codec:
    return Codec(arch, [*extra_files, *shipped_files()])


@contextmanager
def extra_tables(*paths: str | Path) -> Iterator[None]:
    """Within the block, all encoding and decoding tries these files' entries before ours."""
    from sass121.isa.lint import lint_entries

    global _extra_files
    files, before = tuple(map(TableFile.read, paths)), _extra_files
    for tag in TABLE_TAGS:
        if problems := lint_entries(Table(tag, [*files, *before, *shipped_files()]), files):
            raise SourceError(problems)
    _extra_files = (*files, *before)
    try:
        yield
    finally:
        _extra_files = before
