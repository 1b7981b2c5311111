"""The registers of many threads, each held as lanes."""

from typing import TYPE_CHECKING

from sass121.codec.instruction import Operand, Register
from sass121.errors import SassError
from sass121.fp.lanes import U32, Lanes, constant, where

if TYPE_CHECKING:
    from sass121.emulator.checks.findings import Finding
    from sass121.emulator.debugger.state import State

Name = tuple[str, int]  # a register's file and number

PREDICATE_FILES = ("P", "UP")
UNDEFINED = 0xDEADBEEF  # no lucky zero in what was never written


class EmulationError(SassError):
    """The emulator refused some code, or the code faulted. `state` is the machine at that point."""

    state: "State | None" = None
    findings: "tuple[Finding, ...]" = ()
    printed = ""  # by the kernel, up to there


class Fault(Exception):
    """Why the running instruction cannot go on. Its caller adds which one that is."""

    def __init__(self, reason: str, lane: int | None = None) -> None:
        super().__init__(reason)
        self.lane = lane


class Unmodelled(Fault):
    def __init__(self, what: str) -> None:
        super().__init__(f"the emulator does not model {what}")
        self.what = what


def undefined(name: Name) -> Lanes:
    return constant(False, bool) if name[0] in PREDICATE_FILES else constant(UNDEFINED, U32)


class Registers:
    """Lanes are replaced and never changed, so several registers may share them."""

    def __init__(self) -> None:
        self.values: dict[Name, Lanes] = {}

    def read(self, name: Name) -> Lanes:
        return self.values[name] if name in self.values else undefined(name)

    def words(self, register: Register) -> list[Lanes]:
        if register.is_constant:
            return [constant(0, U32)] * register.span
        return [self.read((register.file, register.number + n)) for n in range(register.span)]

    def write(self, name: Name, value: Lanes, mask: Lanes | None) -> None:
        if mask is not None:
            value = where(mask, value, self.values.get(name, undefined(name)))
        self.values[name] = value

    def read_constant(self, operand: Operand, size: int) -> list[Lanes]:
        """The 32-bit words of `size` bytes in a constant bank."""
        raise Fault("constant memory exists only in a launch")
