from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from sass121.errors import SassError
from sass121.fp.fitted import Rule, shipped_model, use_model
from sass121.numerics import mma

E4M3, E5M2, E8 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu
E3M2, E2M3, E2M1 = ml_dtypes.float6_e3m2fn, ml_dtypes.float6_e2m3fn, ml_dtypes.float4_e2m1fn
RANDOM = np.random.default_rng(5)


def spread(shape, dtype, binades):
    values = RANDOM.uniform(-2, 2, shape) * 2.0 ** RANDOM.integers(-binades, binades + 1, shape)
    return values.astype(dtype)


def exponent(x):
    """By which the unit aligns a number: a subnormal has that of the smallest normal."""
    return max(np.frexp(float(x))[1] - 1, ml_dtypes.finfo(x.dtype).minexp)


def reported_step(terms, total, bits):
    """MMA-Sim's rule in exact fractions, from (value, exponent) pairs."""
    terms = [term for term in [*terms, (Fraction(float(total)), exponent(total))] if term[0]]
    if not terms:
        return np.float32(0)
    unit = Fraction(2) ** int(max(top for _, top in terms) - bits)
    exact = float(sum(int(value / unit) for value, _ in terms) * unit)
    nearest = np.float32(exact)
    return np.nextafter(nearest, np.float32(0)) if abs(float(nearest)) > abs(exact) else nearest


def product(*factors):
    return np.prod([Fraction(float(x)) for x in factors])


def expected(a, b, c, depth, bits, terms):
    result = c.copy()
    for i, j in np.ndindex(c.shape):
        for k in range(0, len(b), depth):
            part = range(k, min(k + depth, len(b)))
            result[i, j] = reported_step(terms(i, j, part), result[i, j], bits)
    return result


@pytest.mark.parametrize(
    ("left", "right", "depth", "binades"),
    [
        (E4M3, E5M2, 32, 7),
        (E3M2, E2M1, 32, 1),
        (E2M1, E2M3, 32, 1),
        (np.float16, np.float16, 16, 12),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16, 16, 12),
    ],
)
def test_each_step_follows_the_rule_whatever_the_shape(left, right, depth, binades):
    a, b = spread((3, 70), left, binades), spread((70, 17), right, binades)
    c = spread((3, 17), np.float32, 12)

    def terms(i, j, ks):
        return [(product(a[i, k], b[k, j]), exponent(a[i, k]) + exponent(b[k, j])) for k in ks]

    assert mma(a, b, c).tobytes() == expected(a, b, c, depth, 25, terms).tobytes()


@pytest.mark.parametrize(("scale", "block"), [(E8, 32), (E8, 16), (E4M3, 16)])
def test_scaled_fp4_adds_groups_of_16_exactly(scale, block):
    a, b, c = spread((3, 96), E2M1, 1), spread((96, 5), E2M1, 1), spread((3, 5), np.float32, 12)
    x, y = (abs(spread(s, float, 7)).astype(scale) for s in ((3, 96 // block), (96 // block, 5)))

    def terms(i, j, ks):
        for start in ks[::16]:
            scales = x[i, start // block], y[start // block, j]
            total = sum(product(a[i, k], b[k, j], *scales) for k in range(start, start + 16))
            yield total, sum(map(exponent, scales))

    found = mma(a, b, c, scale_a=x, scale_b=y)
    assert found.tobytes() == expected(a, b, c, 64, 35, terms).tobytes()


@pytest.mark.parametrize("dtype", [E4M3, E2M1])
def test_scales_of_qmma_add_to_the_exponents(dtype):
    a, b, c = spread((3, 64), dtype, 1), spread((64, 5), dtype, 1), spread((3, 5), np.float32, 12)
    x, y = (abs(spread(shape, float, 20)).astype(E8) for shape in ((3, 2), (2, 5)))

    def terms(i, j, ks):
        all_factors = [(a[i, k], b[k, j], x[i, k // 32], y[k // 32, j]) for k in ks]
        return [(product(*factors), sum(map(exponent, factors))) for factors in all_factors]

    found = mma(a, b, c, scale_a=x, scale_b=y, unit="QMMA")
    assert found.tobytes() == expected(a, b, c, 32, 25, terms).tobytes()


@pytest.mark.parametrize(
    ("dtype", "total"),
    [("f2", "f2"), (">f2", "f4"), (E5M2, "f2"), ("f4", "f4"), ("f8", "f8"), ("i1", "i4")],
)
@pytest.mark.parametrize("shape", [(300, 33, 18), (0, 4, 3), (2, 0, 3), (2, 4, 0)])
def test_small_integers_are_exact_and_the_operands_stay(dtype, total, shape):
    m, k, n = shape
    a, b, c = (RANDOM.integers(-3, 4, size) for size in ((k, m), (k, n), (m, n)))
    given = c.astype(total)
    found = mma(a.astype(dtype).T, b.astype(dtype), given)
    assert found.dtype == total
    assert np.array_equal(found, a.T @ b + c)
    assert np.array_equal(given, c)


def test_the_ends_of_the_other_types():
    assert mma(np.float32([[1 + 2**-11]]), np.float32([[1]])) == 1  # TF32 keeps 10 bits
    assert mma(np.float64([[1 + 2**-30]]), np.float64([[1 - 2**-30]]), [[-1.0]]) == -(2.0**-60)
    assert mma(np.uint8([[255]]), np.int8([[1]]), np.int32([[2**31 - 255]])) == -(2**31)
    special = mma(np.array([[np.inf], [np.nan]], E5M2), np.array([[-1, 0]], E4M3))
    assert special.view(np.uint32).tolist() == [[0xFF800000, 0x7FFFFFFF], [0x7FFFFFFF] * 2]


def test_the_model_in_use_counts():
    a, b = np.array([[1, -1, 2**-13]], E5M2), np.array([[1], [1], [2**-13]], E5M2)
    wider = Rule(32, 26, "RZ", "RZ", "kept", 7, False, "infinity")
    assert mma(a, b) == 0
    with use_model(shipped_model()._replace(qmma={"F32": wider})):
        assert mma(a, b) == 2.0**-26


FP8, FP4 = np.ones((2, 64), E4M3), np.ones((2, 64), E2M1)
SCALE = np.ones((2, 2), E8)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((FP8, FP8), {}, "64 columns, so b needs as many rows, not 2"),
        ((FP8[0], FP8.T), {}, "a must have 2 dimensions"),
        (([[1]], [[1]]), {}, "takes a's int64"),
        ((FP8, FP8.T.astype("f2")), {}, "no matrix instruction multiplies E4M3 by F16"),
        ((FP8, FP8.T, np.zeros((2, 2))), {}, "c is float64"),
        ((FP8, FP8.T, np.zeros((2, 1), "f4")), {}, r"c has the shape \(2, 1\)"),
        ((FP8, FP8.T), {"arch": "sm_90"}, "QMMA, which sm_90 does not have"),
        ((FP4, FP4.T), {"unit": "OMMA"}, "takes QMMA, not OMMA"),
        ((FP4, FP4.T), {"scale_a": SCALE}, "both scale_a and scale_b"),
        ((FP4, FP4.T), {"scale_a": SCALE.view("u1"), "scale_b": SCALE}, r"use \.view"),
        ((FP4, FP4.T), {"scale_a": SCALE, "scale_b": SCALE[:1]}, r"\(2, 2\) for blocks of 32"),
        ((FP8, FP8.T), {"scale_a": FP8[:, :4], "scale_b": FP8.T[:4]}, "only OMMA"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(SassError, match=message):
        mma(*arguments, **options)
