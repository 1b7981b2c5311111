"""The judge of every result. It is a function of lanes, so the GPU and the CPU run the same one."""

from functools import partial
from typing import Any

from sass121.fp.fused import fma
from sass121.fp.lanes import (
    F32,
    F64,
    U32,
    U64,
    Lanes,
    clip,
    constant,
    floor,
    isnan,
    maximum,
    where,
)
from sass121.fp.native import Collect, Only, Peak, Total
from sass121.numerics.digest import BLOCK, terms
from sass121.numerics.function import Bound, Function
from sass121.numerics.references import Reference, find_reference

Results = dict[str, Any]

LEAST_NORMAL = 2.0**-126
OVERFLOW = 2.0**128  # an infinite result counts as this much
NOISE = 2.0**-20  # an error of fewer ulps counts as none: the reference's own is near 2^-26

# Each input is of the first kind that fits it. The last four are kinds of exact result.
KINDS = ("nan", "infinity", "zero", "subnormal", "undefined", "overflow", "underflow", "ordinary")

_EVERY_LANE = constant(True, bool)
_POSITION = BLOCK - 1
_SIGN, _INFINITY, _NORMAL = 0x80000000, 0x7F800000, 0x00800000
_SIZE = _SIGN - 1
# The high halves of float64 values.
_VANISHING_HIGH, _NORMAL_HIGH, _OVERFLOW_HIGH = (1023 + power << 20 for power in (-170, -126, 128))
_EXPONENT_HIGH = 0x7FF00000
_RECIPROCAL = 0x7FDE6238 << 32  # less a float64's bits, it gives nearly those of its reciprocal
_FLUSHED = 2.0**-145  # 16 ulp: a zero in place of more than this was flushed, not rounded
_SLACK = 16  # ulps by which a result that should underflow may come out normal


def read_peak(peak: int, block: range) -> tuple[float, int]:
    """The error, to 28 bits, and the lowest input of the block that has it."""
    return float(U64(peak & ~_POSITION).view(F64)), block.start & ~_POSITION | ~peak & _POSITION


def read_first(peak: int) -> int:
    return ~peak & 0xFFFFFFFF


def peak_name(bound: Bound) -> str:
    """The name of the peak that a bound is checked by."""
    return f"{bound.metric} {bound.outside} {bound.interval!r}" if bound.interval else bound.metric


class Judge:
    """From inputs and outputs to named sums and peaks.

    A count of faults `name` comes with a peak `name.first`, which holds the lowest such input.
    A name may come up on several paths, and its results are then taken together.
    """

    def __init__(self, function: Function) -> None:
        self._function = function
        self._reference = find_reference(function.reference) if function.reference else None

    def __call__(self, x: Lanes, y: Lanes, is_written: Lanes) -> Results:
        results: Results = {"digest": Total(terms(x, y))}
        results["unwritten"] = Only(~is_written, lambda: _faults("unwritten", x))
        if self._function.is_right:
            results["wrong"] = Only(~self._function.is_right(x, y), lambda: _faults("wrong", x))
        if self._reference:
            results |= _Comparison(self._function, self._reference, x, y).results()
        return results


def _faults(name: str, x: Lanes) -> Results:
    return {name: Total(_EVERY_LANE), f"{name}.first": Peak(~x)}


def _within(bits: Lanes, start: int, stop: int) -> Lanes:
    """Whatever the sign."""
    return (bits & _SIZE) - start < stop - start


def _quotient(dividend: Lanes, divisor: Lanes) -> Lanes:
    """To 2^-34, by Goldschmidt's steps from a guess within 5%: half the work of a division."""
    guess = (_RECIPROCAL - divisor.view(U64)).view(F64)
    quotient, shortfall = dividend * guess, fma(-divisor, guess, 1.0)
    for _ in range(3):
        quotient, shortfall = fma(quotient, shortfall, quotient), shortfall * shortfall
    return quotient


def _peak(error: Lanes, x: Lanes, among: Lanes | None = None) -> Peak:
    """An error and its input in one integer, so that the lower input wins among equals."""
    return Peak(error.view(U64) >> 24 << 24 | (~x & _POSITION).astype(U64), among)


class _Comparison:
    """One vector of results beside their exact values.

    Most inputs take a short path: all three numbers are normal, or the result is saturated. So
    what the other paths need is worked out within them, and mostly from the numbers' high bits.
    """

    def __init__(self, function: Function, reference: Reference, x: Lanes, y: Lanes) -> None:
        self._function, self._margin = function, reference.margin
        self._x, self._y = x, y
        flushed = where(x & _SIZE < _NORMAL, x & _SIGN, x) if function.flushes else x
        self._input = flushed.view(F32).astype(F64)
        self._exact = reference.approximate(self._input)
        self._size = abs(self._exact)
        self._high = (self._exact.view(U64) >> 32).astype(U32)
        self._is_normal = _within(x, _NORMAL, _INFINITY)

    def results(self) -> Results:
        is_plain = self._is_normal & self._is_in_range() & (self._y & _SIZE < _INFINITY)
        return {
            "plain": Only(is_plain, lambda: self._measure(is_plain=True)),
            "special": Only(~is_plain, self._special),
        }

    def _special(self) -> Results:
        # A zero for a value far under the smallest subnormal is as good as exact.
        is_vanishing = (self._y & _SIZE == 0) & (self._high & _SIZE < _VANISHING_HIGH)
        return {
            "input": Only(~self._is_normal, self._special_inputs),
            "result": Only(self._is_normal, self._special_results),
            "measured": Only(self._is_measured() & ~is_vanishing, self._measure),
        }

    def _is_in_range(self) -> Lanes:
        return _within(self._high, _NORMAL_HIGH, _OVERFLOW_HIGH)

    def _is_nan(self) -> Lanes:
        return self._y & _SIZE > _INFINITY

    def _is_measured(self) -> Lanes:
        is_finite = (self._high & _SIZE < _OVERFLOW_HIGH) & ~self._is_nan()
        if not self._function.flushes:
            return is_finite
        return is_finite & ~_within(self._x, 1, _NORMAL) & ~_within(self._high, 1, _NORMAL_HIGH)

    def _special_inputs(self) -> Results:
        size, rounded = self._x & _SIZE, self._exact.astype(F32)
        is_limit = (self._input == 0) | (size == _INFINITY)
        is_prescribed = is_limit & (rounded.astype(F64) == self._exact) | (self._size >= OVERFLOW)
        is_wrong = is_prescribed & (self._y != rounded.view(U32)) | self._is_lost()
        is_wrong = is_wrong | (isnan(self._exact) != self._is_nan())
        kinds = {
            "nan": size > _INFINITY,
            "infinity": size == _INFINITY,
            "zero": size == 0,
            "subnormal": _within(size, 1, _NORMAL),
        }
        counts = {name: Total(is_of_kind) for name, is_of_kind in kinds.items()}
        return counts | {"wrong": Only(is_wrong, lambda: self._wrong(kinds))}

    def _special_results(self) -> Results:
        """Half of all inputs can come here, and most with the one result that is plainly right."""
        kinds = {
            "undefined": isnan(self._size),
            "overflow": self._size >= OVERFLOW,
            "underflow": self._size < LEAST_NORMAL,
        }
        right = self._high & _SIGN | where(kinds["overflow"], U32(_INFINITY), 0)
        is_suspect = where(kinds["undefined"], ~self._is_nan(), self._y != right)

        def check() -> Results:
            is_wrong = kinds["undefined"] | kinds["overflow"] | self._is_nan() | self._is_lost()
            if self._function.flushes:  # an underflow is not measured, so it must at least be tiny
                is_large = self._y & _SIZE > _NORMAL + _SLACK
                is_wrong = is_wrong | is_large & _within(self._high, 1, _NORMAL_HIGH)
            every_kind = {**kinds, "ordinary": self._is_in_range()}
            return {"wrong": Only(is_wrong, lambda: self._wrong(every_kind))}

        counts = {name: Total(is_of_kind.astype(U32)) for name, is_of_kind in kinds.items()}
        is_suspect = is_suspect | (self._size > _FLUSHED) & ~kinds["overflow"]
        return counts | {"suspect": Only(is_suspect, check)}

    def _is_lost(self) -> Lanes:
        """A zero of the wrong sign, or in place of a value that is far from underflowing."""
        is_wrong = (self._y != self._high & _SIGN) & (self._size > 0)
        if not self._function.flushes:
            is_wrong = is_wrong | (self._size > _FLUSHED)
        return (self._y & _SIZE == 0) & is_wrong

    def _wrong(self, kinds: dict[str, Lanes]) -> Results:
        faults = {
            name: Only(is_of_kind, partial(_faults, f"{name}.wrong", self._x))
            for name, is_of_kind in kinds.items()
        }
        return faults | {"misrounded": Total(~self._is_measured())}

    def _measure(self, is_plain: bool = False) -> Results:
        result, exponent = self._y.view(F32).astype(F64), self._high & _EXPONENT_HIGH
        if not is_plain:
            result, exponent = clip(result, -OVERFLOW, OVERFLOW), maximum(exponent, _NORMAL_HIGH)
        per_ulp = (((2 * 1023 + 23 << 20) - exponent).astype(U64) << 32).view(F64)
        distance = abs(result - self._exact)
        ulps = distance * per_ulp

        def errors() -> Results:
            relative = _quotient(distance, self._size)
            relative = relative if is_plain else where(self._is_in_range(), relative, 0)
            errors = {"ulp": ulps, "absolute": distance, "relative": relative}
            return self._peaks(errors) | self._rounding(ulps, per_ulp)

        return {"inexact": Only(ulps > NOISE, errors)}

    def _peaks(self, errors: dict[str, Lanes]) -> Results:
        results = {metric: _peak(error, self._x) for metric, error in errors.items()}
        for bound in self._function.bounds:
            if bound.interval:
                inside = (self._input >= bound.interval.low) & (self._input <= bound.interval.high)
                among = ~inside if bound.outside else inside
                results[peak_name(bound)] = _peak(errors[bound.metric], self._x, among)
        return results

    def _rounding(self, ulps: Lanes, per_ulp: Lanes) -> Results:
        is_misrounded = self._y.view(F32) != self._exact.astype(F32)
        is_close = abs(ulps - 0.5) <= self._margin * 2**24
        return {
            "misrounded": Total(is_misrounded.astype(U32)),
            "close": Only(is_close, lambda: self._near_ties(per_ulp, is_misrounded)),
        }

    def _near_ties(self, per_ulp: Lanes, is_misrounded: Lanes) -> Results:
        significand = self._size * per_ulp
        is_near = abs(significand - floor(significand) - 0.5) <= significand * self._margin
        return {
            "near_ties": Total(is_near),
            "near_ties.misrounded": Total(is_near & is_misrounded),
            "collected": Collect(self._x.astype(U64) << 32 | self._y.astype(U64), is_near),
        }
