"""The arithmetic of HMMA: dot products of exact terms, aligned, cut off and rounded once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sass121.errors import SassError
from sass121.fp.fitted import Rule, current_model
from sass121.fp.formats import BFLOAT, HALF, SINGLE, TF32, Format, Rounding, pack

_Array = NDArray[Any]
_ACCUMULATOR_NAMES = {SINGLE: "F32", HALF: "F16"}
# For each pair of input and accumulator formats, the depths that were compared with a chip.
_DEPTHS = {
    (HALF, SINGLE): (8, 16),
    (BFLOAT, SINGLE): (8, 16),
    (HALF, HALF): (8, 16),
    (TF32, SINGLE): (4, 8),
}
_NO_EXPONENT = -1000  # of a zero, which takes no part in the alignment


def dot(
    a: _Array, b: _Array, c: _Array, inputs: Format, accumulator: Format, rule: Rule | None = None
) -> _Array:
    """The bits of `sum(a * b) + c`, summed along the last axis of `a` and `b`, which broadcast.

    All are uint32 bits. A TF32 is the high 19 bits of its register, shifted down.
    """
    if a.shape[-1] not in _DEPTHS.get((inputs, accumulator), ()):
        raise SassError(f"HMMA of these formats with a depth of {a.shape[-1]} is not modelled")
    rule = rule or current_model().hmma[_ACCUMULATOR_NAMES[accumulator]]
    a, b, c = (np.asarray(bits, np.uint32) for bits in (a, b, c))
    if rule.subnormal_inputs == "flushed":
        a, b = np.asarray(inputs.flush(a)), np.asarray(inputs.flush(b))
    block = rule.block if inputs.width == 16 else rule.block // 2
    for start in range(0, a.shape[-1], block):
        part = np.s_[..., start : start + block]
        finite = _finite_step(a[part], b[part], c, inputs, accumulator, rule)
        c = _with_specials(a[part], b[part], c, inputs, accumulator, finite)
    return c


def _terms(bits: _Array, fmt: Format, normalize: bool) -> tuple[_Array, _Array, _Array]:
    """Signed significands, the exponents of their lowest bits, and those they align by."""
    significand, lowest = (np.asarray(part, np.int64) for part in fmt.split(bits))
    top = lowest + (np.frexp(significand)[1] - 1 if normalize else fmt.fraction_bits)
    signed = np.where(bits & fmt.sign, -significand, significand)
    return signed, lowest, np.where(significand, top, _NO_EXPONENT)


def _finite_step(
    a: _Array, b: _Array, c: _Array, inputs: Format, accumulator: Format, rule: Rule
) -> _Array:
    normalize = rule.subnormal_inputs == "normalized"
    a_value, a_lowest, a_top = _terms(a, inputs, normalize)
    b_value, b_lowest, b_top = _terms(b, inputs, normalize)
    c_value, c_lowest, c_top = _terms(c, accumulator, normalize=False)
    top = np.maximum((a_top + b_top).max(axis=-1), c_top)
    if rule.exponent_floor is not None:
        top = np.maximum(top, 1 - accumulator.bias - rule.exponent_floor)
    unit = top - rule.alignment_bits
    products = _align(a_value * b_value, a_lowest + b_lowest - unit[..., None], rule)
    total = products.sum(axis=-1) + _align(c_value, c_lowest - unit, rule)
    return _round(total, unit, accumulator, rule)


def _align(value: _Array, shift: _Array, rule: Rule) -> _Array:
    """`value * 2^shift` as an integer."""
    left, right = np.clip(shift, 0, 63), np.clip(-shift, 0, 63)
    if rule.alignment_rounding == Rounding.DOWN.value:
        return np.asarray(value << left >> right)
    return np.asarray(np.sign(value) * (np.abs(value) << left >> right))


def _round(total: _Array, unit: _Array, fmt: Format, rule: Rule) -> _Array:
    negative: _Array = total < 0
    size = np.abs(total).astype(np.uint64)
    bits = np.asarray(pack(fmt, negative, size, unit.astype(np.int32), Rounding(rule.rounding)))
    sign, magnitude = bits & fmt.sign, bits & fmt.sign - 1
    too_large = (size > 0) & (np.frexp(size)[1] - 1 + unit > fmt.bias) | (magnitude > fmt.largest)
    limit = fmt.infinity if rule.overflow == "infinity" else fmt.largest
    bits = np.where(too_large, sign | limit, bits)
    return bits if rule.negative_zero else np.where(magnitude == 0, 0, bits)


def _with_specials(
    a: _Array, b: _Array, c: _Array, inputs: Format, accumulator: Format, finite: _Array
) -> _Array:
    """Infinities and NaNs follow IEEE 754, so the host can add up stand-ins for the values."""
    with np.errstate(invalid="ignore"):
        products = _stand_in(a, inputs) * _stand_in(b, inputs)
        total = products.sum(axis=-1) + _stand_in(c, accumulator)
    infinite = np.where(total < 0, accumulator.sign, 0) | accumulator.infinity
    special = np.where(np.isnan(total), accumulator.nan, infinite).astype(np.uint32)
    return np.where(np.isfinite(total), finite, special)


def _stand_in(bits: _Array, fmt: Format) -> _Array:
    """0, 1, infinity or NaN, with the value's sign."""
    magnitude = bits & fmt.sign - 1
    size = np.select(
        [magnitude > fmt.infinity, magnitude == fmt.infinity], [np.nan, np.inf], magnitude > 0
    )
    return np.where(bits & fmt.sign, -size, size)
