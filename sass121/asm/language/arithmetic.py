"""The operators and functions of expressions, on numbers."""

import math
import operator
import struct
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

from sass121.asm.language.limits import MAX_EXPANSION, MAX_INTEGER_BITS
from sass121.asm.language.values import Hex, Number, Value
from sass121.errors import SassError


def parse_number(text: str) -> Number:
    return _checked(text[:40], _literal, text.lower())


def apply_binary(symbol: str, left: Number, right: Number) -> Number:
    result = _checked(f"{left} {symbol} {right}", _BINARY[symbol], left, right)
    return _keep_hex(result, left, right)


def apply_unary(symbol: str, value: Number) -> Number:
    return _keep_hex(_checked(f"{symbol}{value}", _UNARY[symbol], value), value)


def apply_function(name: str, arguments: list[Number]) -> Value:
    shown = f"{name}({', '.join(map(str, arguments))})"
    if name == "range":
        return _range(shown, arguments)
    if name not in _FUNCTIONS:
        nearest = get_close_matches(name, FUNCTION_NAMES, 1, 0)[0]
        raise SassError(f"there is no function {name}: the nearest is {nearest}")
    return _checked(shown, _FUNCTIONS[name], *arguments)


def _literal(text: str) -> Number:
    if text.startswith("0x"):
        return float.fromhex(text) if "p" in text else Hex(text, 16)
    if text.startswith("0b"):
        return Hex(text, 2)
    return int(text) if text.isdigit() else float(text)


def _checked(shown: str, function: Callable[..., Number], *arguments: object) -> Number:
    try:
        result = function(*arguments)
    except OverflowError:
        result = math.inf
    except (TypeError, ValueError, ZeroDivisionError):
        raise SassError(f"{shown} has no value") from None
    if isinstance(result, float):
        if not math.isfinite(result):
            raise SassError(f"{shown} is out of range")
    elif result.bit_length() > MAX_INTEGER_BITS:
        raise SassError(f"{shown} is beyond the limit of {MAX_INTEGER_BITS} bits")
    return int(result) if isinstance(result, bool) else result


def _keep_hex(result: Number, *operands: Number) -> Number:
    from_hex = any(isinstance(operand, Hex) for operand in operands)
    return Hex(result) if from_hex and isinstance(result, int) else result


def _divide(left: Number, right: Number) -> Number:
    """Never rounds to an integer, so that 1/3 in a coefficient is not silently 0."""
    if isinstance(left, int) and isinstance(right, int) and left % right == 0:
        return left // right
    return left / right


def _shift_left(value: int, count: int) -> int:
    return value << min(count, MAX_INTEGER_BITS + 1)


def _bits_of(float_format: str) -> Callable[[Number], Hex]:
    return lambda value: Hex.from_bytes(struct.pack(f">{float_format}", float(value)))


def _range(shown: str, arguments: list[Any]) -> range:
    count = _checked(shown, lambda: len(range(*arguments)))
    if count > MAX_EXPANSION:
        raise SassError(f"{shown} is longer than the limit of {MAX_EXPANSION}")
    return range(*arguments)


_BINARY: dict[str, Callable[..., Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": operator.mod,
    "<<": _shift_left,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_UNARY: dict[str, Callable[..., Number]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": operator.not_,
}
_FUNCTIONS: dict[str, Callable[..., Number]] = {
    "f16_bits": _bits_of("e"),
    "f32_bits": _bits_of("f"),
    "f64_bits": _bits_of("d"),
    "f32_from_bits": lambda bits: struct.unpack(">f", int.to_bytes(bits, 4))[0],
    "floor": math.floor,
    "ceil": math.ceil,
    "abs": abs,
    "min": min,
    "max": max,
    "sqrt": math.sqrt,
    "log2": lambda x: int(math.log2(x)) if math.frexp(x)[0] == 0.5 else math.log2(x),
}
FUNCTION_NAMES = (*_FUNCTIONS, "range")
