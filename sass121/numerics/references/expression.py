"""A user's reference: an expression in x, run on float64 lanes and in mpmath."""

import ast
import math
import operator
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, NamedTuple

import mpmath as mp

from sass121.errors import SassError
from sass121.fp import lanes
from sass121.fp.lanes import F64, Lanes, constant, where
from sass121.numerics.references.exponential import exp2, log2
from sass121.numerics.references.named import NAMED, WIDE_MARGIN, Reference
from sass121.numerics.references.series import times_sign, undefined_where

_LONGEST = 1000  # characters, which keeps the tree within Python's stack
_MULTIPLIED_POWERS = range(-64, 65)
_CAVEAT = (
    "the reference is your own expression: counts are exact where its float64 value is right to"
    " 2^-45, which cancellation or overflow inside it can break"
)


class _Operation(NamedTuple):
    approximate: Callable[..., Any]
    exact: Callable[..., Any]
    operands: int = 1


class _Term(NamedTuple):
    approximate: Callable[[Lanes], Lanes]
    exact: Callable[[Any], Any]
    value: float | None = None  # if it does not depend on x


def _power(base: Lanes, exponent: Lanes) -> Lanes:
    size = where((exponent == 0) | (abs(base) == 1), 1, exp2(exponent * log2(abs(base))))
    is_odd = abs(exponent - 2 * lanes.rint(exponent * 0.5)) == 1
    is_complex = (base < 0) & (base > -math.inf) & (exponent != lanes.rint(exponent))
    return undefined_where(is_complex, where(is_odd, times_sign(size, base), size))


def _whole_power(base: Lanes, exponent: int) -> Lanes:
    product = constant(1, F64)
    for _ in range(abs(exponent)):
        product = product * base
    return 1 / product if exponent < 0 else product


_POWER = _Operation(_power, mp.power, 2)
_OPERATORS: dict[type, _Operation] = {
    ast.Add: _Operation(operator.add, operator.add, 2),
    ast.Sub: _Operation(operator.sub, operator.sub, 2),
    ast.Mult: _Operation(operator.mul, operator.mul, 2),
    ast.Div: _Operation(operator.truediv, operator.truediv, 2),
    ast.Pow: _POWER,
    ast.USub: _Operation(operator.neg, operator.neg),
    ast.UAdd: _Operation(lambda x: x, operator.pos),
}
_FUNCTIONS = {
    **{name: _Operation(named.approximate, named.exact) for name, named in NAMED.items()},
    "pow": _POWER,
    "abs": _Operation(abs, abs),
    "floor": _Operation(lanes.floor, mp.floor),
    "ceil": _Operation(lanes.ceil, mp.ceil),
    "rint": _Operation(lanes.rint, mp.nint),
    "trunc": _Operation(lanes.trunc, lambda x: mp.sign(x) * mp.floor(abs(x))),
    "min": _Operation(lambda a, b: where(lanes.isnan(a) | (b < a), b, a), min, 2),
    "max": _Operation(lambda a, b: where(lanes.isnan(a) | (b > a), b, a), max, 2),
}
_C_SPELLINGS = {"fabs": "abs", "fmin": "min", "fmax": "max", "M_PI": "pi", "M_E": "e"}
_CONSTANTS = {"pi": mp.pi, "e": mp.e}


def find_reference(text: str) -> Reference:
    """A named reference, or an expression in `x` made of those."""
    text = text.strip()
    if (name := text.removesuffix("(x)")) in NAMED:
        return NAMED[name]
    if len(text) > _LONGEST:
        raise SassError(f"the reference has {len(text)} characters, and the limit is {_LONGEST}")
    text = f"{text}(x)" if text in _FUNCTIONS else text
    try:
        term = _read(ast.parse(text, mode="eval").body, text)
    except (SyntaxError, ValueError, RecursionError):
        raise SassError(f"the reference {text!r} is neither a name nor an expression") from None
    if term.value is not None:
        raise SassError(f"the reference {text!r} does not depend on x")
    return Reference(term.approximate, term.exact, WIDE_MARGIN, _CAVEAT)


def _read(node: ast.expr, text: str) -> _Term:
    source = ast.get_source_segment(text, node) or text
    match node:
        case ast.Name("x"):
            return _Term(lambda x: x, lambda x: x)
        case ast.Name(name):
            number = _look_up(_CONSTANTS, name, "name")
            return _fold(lambda _: +number, source)
        case ast.Constant(value) if type(value) in (int, float):
            return _fold(lambda _: mp.mpf(value if type(value) is int else source), source)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _apply(_OPERATORS[type(op)], [_read(operand, text)], source)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _apply(_OPERATORS[type(op)], [_read(left, text), _read(right, text)], source)
        case ast.Call(ast.Name(name), operands, []):
            operation = _look_up(_FUNCTIONS, name, "function")
            return _apply(operation, [_read(operand, text) for operand in operands], source)
    raise SassError(f"a reference cannot hold {source!r}: only x, numbers, + - * / ** and calls")


def _look_up(table: dict[str, Any], name: str, kind: str) -> Any:
    if (known := _C_SPELLINGS.get(name, name)) in table:
        return table[known]
    close = get_close_matches(name, _FUNCTIONS, 1)
    hint = f"did you mean {close[0]}(x)?" if close else f"there are {', '.join(_FUNCTIONS)}"
    raise SassError(f"unknown {kind} {name!r} in the reference: {hint}")


def _apply(operation: _Operation, terms: list[_Term], source: str) -> _Term:
    if len(terms) != operation.operands:
        raise SassError(f"{source!r} must have {operation.operands} operand(s), not {len(terms)}")

    def exact(x: Any) -> Any:
        return operation.exact(*(term.exact(x) for term in terms))

    if all(term.value is not None for term in terms):
        return _fold(exact, source)
    if operation is _POWER and (exponent := terms[1].value) in _MULTIPLIED_POWERS:
        return _Term(lambda x: _whole_power(terms[0].approximate(x), int(exponent or 0)), exact)
    return _Term(lambda x: operation.approximate(*(term.approximate(x) for term in terms)), exact)


def _fold(exact: Callable[[Any], Any], source: str) -> _Term:
    try:
        with mp.workprec(128):
            value = float(exact(None))
    except (ArithmeticError, TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise SassError(f"{source!r} in the reference is not a finite real number")
    return _Term(lambda _: constant(value, F64), exact, value)
