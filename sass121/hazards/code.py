"""What the checker and the scheduler are given, and what the checker finds."""

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, NamedTuple

from sass121.isa.targets import Target

if TYPE_CHECKING:
    from sass121.cubin import Function

Severity = Literal["error", "warning"]


class Code(NamedTuple):
    """One section of code. Word n is at address 16 n."""

    words: Sequence[int]
    arch: str
    name: str = ""
    registers: int | None = None  # the declared count
    entries: Sequence[int] = (0,)  # the start, and every subroutine
    jumps: Mapping[int, Sequence[int]] = MappingProxyType({})  # targets of indirect branches
    fragment: bool = False  # it may run off its end
    relocated: Collection[int] = ()  # instructions that the linker will change

    @classmethod
    def of(cls, function: "Function", target: Target, fragment: bool = False) -> "Code":
        return cls(
            function.words,
            target.name,
            function.name,
            function.registers,
            sorted({0, *(symbol.address for symbol in function.symbols)}),
            function.indirect_targets,
            fragment,
            {relocation.offset for relocation in function.relocations},
        )


class Finding(NamedTuple):
    severity: Severity
    kind: str
    kernel: str
    address: int  # of the instruction at risk
    message: str
    cause: int | None = None  # the address of the other instruction
    register: str | None = None

    @property
    def is_error(self) -> bool:
        return self.severity == "error"
