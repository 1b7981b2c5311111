"""One execution of an instruction, as its meaning sees it.

A meaning takes modifiers and operands one by one. Whatever it leaves is refused, so no part of an
instruction can be ignored by an oversight.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from sass121.codec.instruction import Instruction, Operand, Register
from sass121.emulator.registers import PREDICATE_FILES, Fault, Name, Registers, Unmodelled
from sass121.fp.formats import DOUBLE, Format, Rounding
from sass121.fp.lanes import U32, U64, Lanes, constant, where

T = TypeVar("T")

_ROUNDINGS = {mode.value: mode for mode in Rounding}
_REQUIRED: Any = object()


class Meanings(dict[str, T]):
    """Functions by mnemonic."""

    def of(self, *mnemonics: str) -> Callable[[T], T]:
        def register(meaning: T) -> T:
            self.update(dict.fromkeys(mnemonics, meaning))
            return meaning

        return register


# Those in which a thread's results depend on its own registers alone, so that they also compile.
ARITHMETIC: Meanings[Callable[["Operation"], None]] = Meanings()


def unmodelled(what: str) -> Fault:
    return Unmodelled(what)


def join_words(words: list[Lanes]) -> Lanes:
    """One word as it is, two as uint64 lanes."""
    return words[0] if len(words) == 1 else words[0].astype(U64) | words[1].astype(U64) << 32


def split_words(value: Lanes) -> list[Lanes]:
    low = value.astype(U32)
    return [low, (value >> 32).astype(U32)] if value.dtype.itemsize == 8 else [low]


def is_predicate(operand: Operand) -> bool:
    return operand.kind == "register" and operand.registers[0].file in PREDICATE_FILES


def suffixes_of(operand: Operand) -> set[str]:
    own = operand.registers[0].suffixes if operand.kind == "register" else ()
    return {*operand.suffixes, *own}


class Operation:
    def __init__(self, instruction: Instruction, registers: Registers) -> None:
        self.instruction, self.registers = instruction, registers
        self.writes: list[tuple[Name, Lanes]] = []
        self.fitted_unit: str | None = None  # set by a meaning that rests on a fitted model
        self._modifiers = list(instruction.modifiers)
        self.sources: list[Operand] = []
        self.predicates: list[Operand] = []
        self.results: list[Operand] = []
        self.result_predicates: list[Operand] = []
        for operand in instruction.operands:
            if operand.kind == "register" and operand.registers[0].is_written:
                (self.result_predicates if is_predicate(operand) else self.results).append(operand)
            else:
                (self.predicates if is_predicate(operand) else self.sources).append(operand)

    def flag(self, name: str) -> bool:
        if name not in self._modifiers:
            return False
        self._modifiers.remove(name)
        return True

    def choice(self, options: Mapping[str, T], default: T = _REQUIRED) -> T:
        """What the first modifier that is among the options stands for."""
        for name in self._modifiers:
            if name in options:
                self._modifiers.remove(name)
                return options[name]
        if default is _REQUIRED:
            raise unmodelled(".".join((self.instruction.mnemonic, *self.instruction.modifiers)))
        return default

    def one_of(self, *names: str, default: str = _REQUIRED) -> str:
        return self.choice({name: name for name in names}, default)

    def rounding(self) -> Rounding:
        return self.choice(_ROUNDINGS, Rounding.NEAREST)

    def ignore(self, *names: str) -> None:
        """Modifiers that change no result."""
        self._modifiers = [name for name in self._modifiers if name not in names]

    def take(self, *allowed: str) -> Operand:
        """The next source that is no predicate. `allowed` holds suffixes, and `-`, `|` or `~`."""
        if not self.sources:
            raise self.refusal()
        return self._checked(self.sources.pop(0), allowed)

    def words(self, operand: Operand, count: int) -> list[Lanes]:
        """An operand's stored bits, before any sign or suffix."""
        if operand.kind == "register":
            register = operand.registers[0]
            return self.registers.words(self._spanning(register, count, operand))
        if operand.kind == "constant":
            return self.registers.read_constant(operand, 4 * count)
        if operand.kind in ("address", "name"):
            raise self.refusal(operand)
        return [constant(operand.value >> 32 * n & 0xFFFFFFFF, U32) for n in range(count)]

    def value(self, operand: Operand, width: int = 32) -> Lanes:
        return join_words(self.words(operand, width // 32))

    def bits(self, width: int = 32) -> Lanes:
        """The next source, after any `~`."""
        operand = self.take("~")
        value = self.value(operand, width)
        return ~value if operand.inverted else value

    def immediate(self, kind: str = "integer") -> int:
        operand = self.take()
        if operand.kind != kind:
            raise self.refusal(operand)
        return operand.value

    def target(self) -> int:
        return self.immediate("target")

    def real(self, format: Format, spares_nan: bool = False) -> Lanes:
        """The bits of the next source, after its absolute value and negation.

        The float64 unit leaves the sign of a NaN alone. A 16-bit source may be either half.
        """
        operand = self.take("-", "|", *(("H0", "H1") if format.width == 16 else ()))
        bits = self.value(operand, max(format.width, 32))
        if format.width == 16:
            bits = bits >> 16 if "H1" in suffixes_of(operand) else bits & 0xFFFF
        elif format == DOUBLE and operand.kind == "float" and not operand.value >> 32:
            bits = bits << 32  # only the high word is stored
        signed = with_sign(operand, bits, format)
        return (
            where(format.is_nan(bits), bits, signed) if spares_nan or format == DOUBLE else signed
        )

    def predicate(self, default: bool = _REQUIRED) -> Lanes:
        if self.predicates:
            return self._truth(self.predicates.pop(0))
        if default is _REQUIRED:
            raise self.refusal()
        return constant(default, bool)

    def guard(self) -> Lanes | None:
        """None for an instruction that always runs."""
        guard = self.instruction.guard
        return None if guard.registers[0].is_constant and not guard.inverted else self._truth(guard)

    def write(self, value: Lanes) -> None:
        self.write_words(split_words(value))

    def write_words(self, words: list[Lanes]) -> None:
        if not self.results:
            raise self.refusal()
        operand = self._checked(self.results.pop(0), ())
        register = self._spanning(operand.registers[0], len(words), operand)
        if not register.is_constant:
            self.writes += [((register.file, register.number + n), w) for n, w in enumerate(words)]

    def write_predicate(self, value: Lanes) -> None:
        """To the next predicate result, if this form has one."""
        if self.result_predicates:
            register = self.result_predicates.pop(0).registers[0]
            if not register.is_constant:
                self.writes.append(((register.file, register.number), value))

    def discard_results(self) -> None:
        """For results whose value is not known, which is harmless only if they go to RZ or PT."""
        for operands in (self.results, self.result_predicates):
            operands[:] = [x for x in operands if not x.registers[0].is_constant]

    def refusal(self, operand: Operand | None = None) -> Fault:
        what = f"the operand {operand.text}" if operand else "this form"
        return unmodelled(f"{what} of {self.instruction.mnemonic}")

    def commit(self, mask: Lanes | None) -> None:
        """Writes the results in the lanes of the mask."""
        self.check_used()
        for name, value in self.writes:
            self.registers.write(name, value, mask)

    def check_used(self) -> None:
        """Refuses what the meaning left."""
        if self._modifiers:
            raise unmodelled(f"the modifier .{self._modifiers[0]} of {self.instruction.mnemonic}")
        for operand in (*self.sources, *self.predicates, *self.results, *self.result_predicates):
            if operand.is_shown:
                raise self.refusal(operand)

    def _spanning(self, register: Register, count: int, operand: Operand) -> Register:
        """The tables say how many registers an operand spans, and the meaning must agree."""
        if register.is_constant:
            return register._replace(span=count)
        if register.span != count:
            raise self.refusal(operand)
        return register

    def _truth(self, operand: Operand) -> Lanes:
        register = operand.registers[0]
        if register.is_constant:
            return constant(not operand.inverted, bool)
        value = self.registers.read((register.file, register.number))
        return ~value if operand.inverted else value

    def _checked(self, operand: Operand, allowed: Iterable[str]) -> Operand:
        signs = zip("-|~", (operand.negated, operand.absolute, operand.inverted), strict=True)
        marks = suffixes_of(operand) | {mark for mark, is_set in signs if is_set}
        if marks.difference(allowed):
            raise self.refusal(operand)
        return operand


def with_sign(operand: Operand, bits: Lanes, format: Format) -> Lanes:
    if operand.absolute:
        bits = format.magnitude(bits)
    return bits ^ format.sign if operand.negated else bits
