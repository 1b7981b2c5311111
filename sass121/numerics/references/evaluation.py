"""A reference's exact value at one input, at Arb's working precision."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import Any

from flint import arb, fmpq

from sass121.numerics.references import precise, reals
from sass121.numerics.references.expression import Node, node
from sass121.numerics.references.named import STEPS
from sass121.numerics.references.precision import precision
from sass121.numerics.references.reals import ONE, Real, Unsure, Value, compare, is_nan, negate

_CONSTANT_BITS = 2048
_VARIABLES = node("x"), node("x2")
_ARITHMETIC = ("add", "subtract", "multiply", "divide")
_PERIODIC = {"sin", "cos", "tan", "sinpi", "cospi", "sinturns", "costurns", "fmod", *STEPS}

# A limit is read from the values at these, which are no whole numbers.
_FAR = [fmpq(2) ** power + fmpq(n, 7) for n, power in enumerate((128, 512, 2048), 1)]
_FAR_BITS = 1 << 14
_SETTLING = 2.0**-50
_MANY_PERIODS = 1000  # even log(x) is beyond this at the last of them

_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(reals, name) for name in (*_ARITHMETIC, "negate")},
    "abs": reals.absolute,
    "copysign": precise.with_sign,
    "pow": precise.power,
    "fmod": precise.remainder,
    "max": precise.largest,
    "min": lambda a, b: negate(precise.largest(negate(a), negate(b))),
    "less": lambda a, b: compare(a, b) < 0,
    "at_most": lambda a, b: compare(a, b) <= 0,
    "equal": lambda a, b: not is_nan(a) if a is b else compare(a, b) == 0,
    "not": lambda holds: not holds,
    "pi": lambda: reals.of_ball(arb.pi()),
    "e": lambda: reals.of_ball(arb.const_e()),
    "inf": lambda: math.inf,
    "nan": lambda: math.nan,
}


def evaluate(root: Node, operands: Sequence[float]) -> Value:
    """Raises Unsure where the precision does not suffice."""
    evaluation = _Evaluation([reals.of_float(operand) for operand in operands])
    value: Value = evaluation.of(root)
    if evaluation.is_indeterminate and len(operands) == 1 and math.isinf(operands[0]):
        return _limit(root, 1 if operands[0] > 0 else -1)
    return value


class _Evaluation:
    def __init__(self, operands: Sequence[Value]) -> None:
        self._done: dict[Node, Any] = dict(zip(_VARIABLES, operands, strict=False))
        self.is_indeterminate = False  # it met a form such as 0 * inf, whose limit may be anything
        self.is_periodic = False  # it met a periodic function or a staircase, many periods out

    def of(self, part: Node) -> Any:
        if part not in self._done:
            self._done[part] = self._compute(part)
        return self._done[part]

    def _compute(self, part: Node) -> Any:
        name, parts = part.operation, part.operands
        match name:
            case "number":
                return reals.real(fmpq(part.number.numerator, part.number.denominator))
            case "where":
                return self.of(parts[1] if self.of(parts[0]) else parts[2])
            case "and":
                return self.of(parts[0]) and self.of(parts[1])
            case "or":
                return self.of(parts[0]) or self.of(parts[1])
        operands = [self.of(each) for each in parts]
        if name in _PERIODIC and isinstance(operands[0], Real):
            self.is_periodic |= not abs(operands[0].ball) < _MANY_PERIODS
        if name == "whole_power":
            return precise.whole_power(operands[0], int(part.number))
        if name in STEPS:
            return precise.step(name, *operands)
        if name not in _OPERATIONS:
            return precise.apply(name, *operands)
        if name == "subtract" and parts[0] is parts[1] and isinstance(operands[0], Real):
            return 0.0
        value = _OPERATIONS[name](*operands)
        if name in _ARITHMETIC and is_nan(value) and not any(map(is_nan, operands)):
            self.is_indeterminate = True
        if name == "pow" and value == ONE and all(each.variables for each in parts):
            self.is_indeterminate = True
        return value


def _limit(root: Node, side: int) -> Value:
    """What the values tend to, if each step outward moves them far less than the one before."""
    with precision(_FAR_BITS):
        far = [_Evaluation([Real(side * x)]) for x in _FAR]
        values, is_periodic = [each.of(root) for each in far], far[-1].is_periodic
        if all(isinstance(value, float) for value in values) and len(set(map(repr, values))) == 1:
            return float(values[0])
        if all(isinstance(value, Real) for value in values):
            first, second, last = (value.ball for value in values)
            before, after = second - first, last - second
            if abs(last) < abs(second) * _SETTLING and abs(last) < _SETTLING:
                return 0.0 * reals.sign(values[2])
            if abs(after) < abs(before).upper() * _SETTLING + arb(2) ** (-_FAR_BITS // 4):
                limit = last + arb(0, abs(after).upper())
                if abs(after) < abs(last) * _SETTLING**2:
                    is_short = math.isfinite(float(last)) and limit.contains(arb(float(last)))
                    return reals.of_float(float(last)) if is_short else reals.of_ball(limit)
            if not is_periodic and after / before > 2:
                return math.inf if after > 0 else -math.inf
            if is_periodic and abs(last) < 1 / _SETTLING and abs(last) > _SETTLING:
                return math.nan
    raise Unsure


@cache
def _constant(part: Node) -> Any:
    with precision(_CONSTANT_BITS):
        try:
            return _Evaluation([]).of(part)
        except Unsure:
            return None


def decide_constant(condition: Node) -> bool | None:
    holds: bool | None = _constant(condition)
    return holds


def constant_value(part: Node) -> Value | None:
    """Of a part with no variable. None if it cannot be worked out."""
    value: Value | None = _constant(part)
    return value


def exact_constant(part: Node) -> Fraction | None:
    value = _constant(part)
    is_exact = isinstance(value, Real) and value.tail is None
    return Fraction(int(value.head.p), int(value.head.q)) if is_exact else None


def constant_ends(part: Node) -> tuple[float, float] | None:
    """The value twice, or two floats that it lies strictly between."""
    if not isinstance(value := _constant(part), Real):
        return None if value is None else (value, value)
    with precision(_CONSTANT_BITS):
        low, high = value.ends()
    return _float_under(low, low != high), -_float_under(-high, low != high)


def _float_under(number: fmpq, is_strict: bool) -> float:
    nearest = to_float(number)
    if math.isinf(nearest):
        return math.nextafter(nearest, -math.inf)
    excess = fmpq(*nearest.as_integer_ratio()) - number
    return (
        math.nextafter(nearest, -math.inf) if excess > 0 or (is_strict and not excess) else nearest
    )


def to_float(number: fmpq) -> float:
    """The nearest one, or an infinity."""
    try:
        return int(number.p) / int(number.q)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
