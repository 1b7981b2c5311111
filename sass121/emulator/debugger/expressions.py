"""The debugger's expressions: Python's syntax, over registers, parameters and a thread's place."""

import ast
import operator
import re
from collections.abc import Callable
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from sass121.emulator.memory import Array
from sass121.emulator.registers import PREDICATE_FILES
from sass121.emulator.warps import WARP_SIZE
from sass121.emulator.wave import Wave
from sass121.errors import SassError
from sass121.fp.dtypes import SCALAR_TYPES, SHORT_NAMES

_REGISTER = re.compile(r"(R|UR|P|UP)(\d{1,3})")
_PARTS = {"lo": 0, "hi": 1}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.LShift: operator.lshift,
    ast.RShift: operator.rshift, ast.BitAnd: operator.and_, ast.BitOr: operator.or_,
    ast.BitXor: operator.xor, ast.USub: operator.neg, ast.Invert: operator.invert,
    ast.Not: np.logical_not, ast.And: np.logical_and, ast.Or: np.logical_or,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip


class OutOfScopeError(SassError):
    """The source has the name, but no register holds it at this instruction."""


class Span(NamedTuple):
    file: str
    number: int
    length: int


def kept_as(name: str) -> str:
    """The register file in which a debugger keeps a name's last value, which may outlive it."""
    return f"name {name}"


def dtype_of(type: str) -> np.dtype[Any]:
    if type not in SHORT_NAMES:
        raise SassError(f"unknown type {type!r}: the types are {', '.join(SHORT_NAMES)}")
    return SCALAR_TYPES[type]


def as_type(data: Array, type: str) -> Array:
    """The values that bytes along the last axis hold. FP4 lies two to a byte."""
    if type == "e2m1":
        data = np.stack([data & 0xF, data >> 4], axis=-1).reshape(*data.shape[:-1], -1)
    return np.ascontiguousarray(data).view(dtype_of(type))


@cache
def parse(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise SassError(f"{text!r} is not an expression") from None


class Scope:
    """Gives an expression's value in every lane of a wave, as it stands at one instruction."""

    def __init__(self, wave: Wave, address: int | None) -> None:
        """With no address, a name may be any register that ever has it."""
        self._wave, self._address, self._source = wave, address, wave.grid.image.source

    def value(self, node: ast.expr) -> Array:
        try:
            return self._wave.full(self._value(node))
        except (TypeError, OverflowError, KeyError, RecursionError):
            raise SassError(f"`{ast.unparse(node)}` cannot be worked out") from None

    def is_written(self, node: ast.expr) -> Array:
        """The lanes that have written every register of an expression."""
        wave, written = self._wave, np.ones(self._wave.shape, bool)
        for span in filter(None, (self.span(n) for n in ast.walk(node) if isinstance(n, ast.Name))):
            name = span.file, span.number
            written &= wave.watch.unwritten.written(name) if wave.watch else name in wave.values
        return written

    def span(self, node: ast.expr) -> Span | None:
        """The registers that a name, or a part of one, stands for."""
        match node:
            case ast.Name(name):
                return self._named(name)
            case ast.Attribute(whole, part) if part in _PARTS:
                index = _PARTS[part]
            case ast.Subscript(whole, ast.Constant(int(index))):
                pass
            case _:
                return None
        if (span := self.span(whole)) and not 0 <= index < span.length:
            raise SassError(f"`{ast.unparse(whole)}` has only {span.length} register(s)")
        return span and Span(span.file, span.number + index, 1)

    def stored(self, node: ast.expr, size: int = 0) -> Array | None:
        """The bytes of a register or a parameter, by lane. `size` may take in later registers."""
        wave, parameters = self._wave, self._wave.grid.kernel.parameters
        if span := self.span(node):
            numbers = range(span.number, span.number + max(span.length, -(-size // 4)))
            words = [wave.full(wave.read((span.file, number))) for number in numbers]
            return np.stack(words, axis=-1).astype(np.uint32).view(np.uint8)
        for number, parameter in enumerate(parameters if isinstance(node, ast.Name) else ()):
            if ast.unparse(node) in (f"arg{number + 1}", *self._source.parameters[number:][:1]):
                start = wave.grid.kernel.parameters_offset + parameter.offset
                data = wave.grid.banks[0].data[start : start + max(parameter.size, size)]
                return np.broadcast_to(data, (*wave.shape, len(data)))
        return None

    def _named(self, name: str) -> Span | None:
        known = [named for named in self._source.registers if named.name == name]
        for named in known:
            if self._address is None or self._address in named.addresses:
                return Span(named.file, named.number, named.span)
        if known and (kept_as(name), 0) in self._wave.values:
            return Span(kept_as(name), 0, known[0].span)
        if known:
            raise OutOfScopeError(f"no register holds `{name}` at this instruction")
        match = _REGISTER.fullmatch(name)
        if match and int(match[2]) >= (count := self._wave.grid.target.registers[match[1]]):
            raise SassError(f"there is no {name}: the last is {match[1]}{count - 1}")
        return match and Span(match[1], int(match[2]), 1)

    def _value(self, node: ast.expr) -> Any:
        wave = self._wave
        if (span := self.span(node)) and span.file in PREDICATE_FILES:
            return wave.read((span.file, span.number))
        if (data := self.stored(node)) is not None:
            return as_type(data[..., :8], f"u{8 * min(data.shape[-1], 8)}")[..., 0].astype(np.int64)
        match node:
            case ast.Constant(int(number) | float(number)):
                return np.array(number, type(number))
            case ast.Name("lane"):
                return wave.lanes % WARP_SIZE
            case ast.Name("warp"):
                return wave.lanes % wave.geometry.block_lanes // WARP_SIZE
            case ast.Attribute(ast.Name("tid"), "x" | "y" | "z" as axis):
                return wave.geometry.thread_coordinate(wave.lanes, "xyz".index(axis))
            case ast.Attribute(ast.Name("ctaid"), "x" | "y" | "z" as axis):
                return wave.geometry.block_coordinate(
                    wave.blocks[0] + wave.block_index, "xyz".index(axis)
                )
            case ast.Call(ast.Name(name), [operand], []):
                return self._typed(name, operand)
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](self._value(operand))
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](self._value(left), self._value(right))
            case ast.BoolOp(op, operands):
                return reduce(_OPERATORS[type(op)], map(self._value, operands))
            case ast.Compare(first, ops, others):
                values = [self._value(operand) for operand in (first, *others)]
                holds = (_OPERATORS[type(op)](*values[n : n + 2]) for n, op in enumerate(ops))
                return reduce(np.logical_and, holds)
        raise SassError(f"`{ast.unparse(node)}` is no register, parameter or expression over them")

    def _typed(self, type: str, operand: ast.expr) -> Array:
        data = self.stored(operand, dtype_of(type).itemsize)
        if data is None:
            value = self.value(operand)
            if value.dtype.kind == "f":  # it has no bits of its own
                if SCALAR_TYPES[type].kind in "iu":
                    raise SassError(f"`{ast.unparse(operand)}` is a float, so it is no {type}")
                return value.astype(SCALAR_TYPES[type]).astype(np.float64)
            data = np.array(value, np.int64)[..., None].view(np.uint8)
        first = as_type(data[..., : SCALAR_TYPES[type].itemsize], type)[..., 0]
        return first.astype(np.int64 if first.dtype.kind in "iu" else np.float64)
