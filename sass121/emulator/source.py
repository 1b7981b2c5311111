"""What is known of a kernel's source, for messages and for the debugger."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from sass121.cubin.lines import SourceLine


class NamedRegister(NamedTuple):
    """A name of the source stands for these registers at these code addresses."""

    name: str
    file: str
    number: int
    span: int
    addresses: Sequence[int]


class Source(NamedTuple):
    lines: Mapping[int, SourceLine] = MappingProxyType({})  # by code address
    labels: Mapping[str, Sequence[int]] = MappingProxyType({})
    registers: Sequence[NamedRegister] = ()
    parameters: Sequence[str] = ()
    file: str = ""  # the one that a bare line number is of

    def spell(self, register: tuple[str, int], address: int) -> str:
        """A register, with the name that it has at this address."""
        file, number = register
        for named in self.registers:
            is_part = named.file == file and 0 <= number - named.number < named.span
            if is_part and address in named.addresses:
                return f"{named.name} ({file}{number})"
        return f"{file}{number}"
