"""The error of one result, from its exact value in high precision."""

import math
from typing import Any, NamedTuple

import mpmath as mp

from sass121.numerics.function import float_of
from sass121.numerics.judge import LEAST_NORMAL, OVERFLOW
from sass121.numerics.references import Reference

_USUAL_BITS = 128
_MOST_BITS = 420  # cos(2^-149) is 2^-299 short of 1
_GUARD_BITS = 50


class Error(NamedTuple):
    ulp: float
    relative: float
    absolute: float
    is_misrounded: bool
    exact: float


def measure(reference: Reference, x: int, y: int) -> Error | None:
    """None where the input, the result or the exact value is not a real number."""
    result = float_of(y)
    exact = _exact_value(reference, float_of(x))
    if exact is None or math.isnan(result):
        return None
    with mp.workprec(_MOST_BITS):
        distance = abs(math.copysign(min(abs(result), OVERFLOW), result) - exact)
        ulps = distance / _ulp(exact)
        relative = distance / abs(exact) if abs(exact) >= LEAST_NORMAL else 0
        is_misrounded = ulps > 0.5 or (ulps == 0.5 and y % 2 == 1)
    return Error(float(ulps), float(relative), float(distance), is_misrounded, float(exact))


def _ulp(value: Any) -> Any:
    return mp.ldexp(1, mp.frexp(max(abs(value), LEAST_NORMAL))[1] - 24)


def _exact_value(reference: Reference, x: float) -> Any:
    """With more bits wherever the usual ones put it on a float32 value, or halfway between two."""
    value = _evaluate(reference, x, _USUAL_BITS)
    with mp.workprec(25):
        is_short = value is not None and value == +value
    return _evaluate(reference, x, _MOST_BITS) if is_short else value


def _evaluate(reference: Reference, x: float, bits: int) -> Any:
    try:
        with mp.workprec(bits):
            value = reference.exact(mp.mpf(x))
    except (ArithmeticError, TypeError, ValueError):  # a pole, or a complex value on the way
        return None
    if not isinstance(value, mp.mpf) or not abs(value) < OVERFLOW:
        return None
    with mp.workprec(bits - _GUARD_BITS):  # so that log2(8) is 3, however mpmath rounds inside
        return +value
