"""The error function of float64 lanes, and what is made from it."""

import math
from functools import cache
from typing import Any

import mpmath

from sass121.fp.lanes import Lanes, minimum, when, where
from sass121.numerics.references.exponential import exp
from sass121.numerics.references.series import (
    TINY,
    UNDER_ONE,
    off_the_tie,
    polynomial,
    short_of,
    times_sign,
)

_SERIES_END = 0.5
_TAIL_END = 26.0  # erfc of more is under TINY
_CENTRE = 4  # of the change of variable that makes the tail nearly a polynomial
_TAIL_TERMS = 22


def _series(x: Lanes) -> Lanes:
    scale = 2 / math.sqrt(math.pi)
    terms = ((-1) ** n * scale / (math.factorial(n) * (2 * n + 1)) for n in range(13))
    return x * polynomial(x * x, terms)


@cache
def _tail_coefficients() -> list[float]:
    """Of (1 + 2x) exp(x^2) erfc(x) in t = (x - 4) / (x + 4), as Shepherd and Laframboise do."""
    low, high = ((x - _CENTRE) / (x + _CENTRE) for x in (_SERIES_END, _TAIL_END))
    with mpmath.workprec(128):
        peaks = (mpmath.cospi((n + 0.5) / mpmath.mpf(_TAIL_TERMS)) for n in range(_TAIL_TERMS))
        nodes = [(low + high + (high - low) * peak) / 2 for peak in peaks]
        points = (_CENTRE * (1 + t) / (1 - t) for t in nodes)
        values = [(1 + 2 * x) * mpmath.exp(x * x) * mpmath.erfc(x) for x in points]
        return [float(coefficient) for coefficient in _interpolate(nodes, values)]


def _interpolate(nodes: list[Any], values: list[Any]) -> list[Any]:
    """The coefficients of the polynomial through the points, by Newton's divided differences."""
    terms = list(values)
    for order in range(1, len(nodes)):
        for n in reversed(range(order, len(nodes))):
            terms[n] = (terms[n] - terms[n - 1]) / (nodes[n] - nodes[n - order])
    for order in reversed(range(len(nodes) - 1)):
        for n in range(order, len(nodes) - 1):
            terms[n] -= nodes[order] * terms[n + 1]
    return terms


def _tail(size: Lanes, square: Lanes) -> Lanes:
    """erfc(size). The square is passed apart, as a rounded one would cost 700 ulp."""

    def within() -> Lanes:
        scaled = polynomial((size - _CENTRE) / (size + _CENTRE), _tail_coefficients())
        return exp(-square) * (scaled / (1 + 2 * size))

    return when(size < _TAIL_END, within, where(size == math.inf, 0.0, TINY))


def _complement(x: Lanes, square: Lanes) -> Lanes:
    def far() -> Lanes:
        tail = _tail(abs(x), square)
        return where(x < 0, short_of(2, 2 - tail, x == -math.inf), tail)

    def near() -> Lanes:
        value = 1 - _series(x)
        return where(x > 0, minimum(value, UNDER_ONE), value)

    return when(abs(x) >= _SERIES_END, far, when(abs(x) < _SERIES_END, near, x))


def erfc(x: Lanes) -> Lanes:
    return _complement(x, x * x)


def erf(x: Lanes) -> Lanes:
    def far() -> Lanes:
        return times_sign(short_of(1, 1 - _tail(abs(x), x * x), abs(x) == math.inf), x)

    return when(abs(x) >= _SERIES_END, far, when(abs(x) < _SERIES_END, lambda: _series(x), x))


def normcdf(x: Lanes) -> Lanes:
    return _complement(x * -math.sqrt(0.5), x * x * 0.5) * 0.5


def gelu(x: Lanes) -> Lanes:
    return where(x == -math.inf, -0.0, off_the_tie(x, x * normcdf(x), 1.0))
