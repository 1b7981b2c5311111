from dataclasses import replace

import numpy as np
import pytest

from sass121.fp.fitted import shipped_model
from sass121.fp.matrix import Form, Tiles


def bfloat_dot(pairs, c=0.0, **changes):
    factors = np.zeros((1, 16, 2), np.float32)
    factors[0, : len(pairs)] = pairs
    a, b = np.moveaxis(factors.view(np.uint32) >> 16, -1, 0)
    rule = replace(shipped_model().hmma["F32"], **changes)
    tiles = Tiles(a[None], b[None], bits(c).reshape(1, 1, 1))
    return Form("HMMA", 16, "BF16", "BF16").multiply(tiles, rule).item()


def bits(value):
    return np.float32(value).view(np.uint32)


def test_small_integers_give_the_exact_matrix_product():
    random = np.random.default_rng(1)
    a, b, c = (random.integers(-9, 10, shape) for shape in ((16, 16), (8, 16), (16, 8)))
    a_bits, b_bits = (x.astype(np.float16).view(np.uint16) for x in (a, b))
    result = Form("HMMA", 16, "F16", "F16").multiply(
        Tiles(a_bits[None], b_bits[None], bits(c)[None])
    )[0]
    np.testing.assert_array_equal(result.view(np.float32), a @ b.T + c)


CANCELLING = [(1, 1), (-1, 1)]


@pytest.mark.parametrize(
    ("pairs", "c", "expected"),
    [
        ([*CANCELLING, (2.0**-25, 1)], 0, 2.0**-25),
        ([*CANCELLING, (2.0**-26, 1)], 0, 0),
        ([*CANCELLING, (-1.5 * 2.0**-25, 1)], 0, -(2.0**-25)),
        ([(1.5 * 2.0**-24, 1)], 1, 1),
        ([(2.0**-75, 2.0**-74), (-(2.0**-79), 2.0**-79)], 0, 0),
        ([(2.0**-75, 2.0**-74), (-(2.0**-79), 2.0**-80)], 0, 2.0**-149),
        ([(-(2.0**-80), 2.0**-75)], -0.0, 0),
        ([(2.0**64, -(2.0**64))], 0, -np.inf),
        ([(2.0**100, 2.0**100), (-(2.0**100), 2.0**100)], 0, 0),
        ([(np.inf, -2)], 5, -np.inf),
    ],
)
def test_the_rule_at_its_edges(pairs, c, expected):
    assert bfloat_dot(pairs, c) == bits(expected)


@pytest.mark.parametrize(
    ("pairs", "c"), [([(np.inf, 0)], 1), ([(np.inf, 1)], -np.inf), ([(1, 1)], np.nan)]
)
def test_invalid_sums_give_the_chips_nan(pairs, c):
    assert bfloat_dot(pairs, c) == 0x7FFFFFFF


@pytest.mark.parametrize(
    ("changes", "pairs", "expected"),
    [
        ({"block": 4}, [*CANCELLING, (0, 0), (0, 0), (2.0**-40, 1)], 2.0**-40),
        ({"alignment_bits": 26}, [*CANCELLING, (2.0**-26, 1)], 2.0**-26),
        ({"alignment_rounding": "RM"}, [*CANCELLING, (-(2.0**-40), 1)], -(2.0**-25)),
        ({"rounding": "RN"}, [(1, 1), (1.5 * 2.0**-24, 1)], 1 + 2.0**-23),
        ({"subnormal_inputs": "flushed"}, [(2.0**-130, 2.0**100)], 0),
        ({"exponent_floor": None}, [(2.0**-75, 2.0**-74), (-(2.0**-79), 2.0**-80)], 0),
        ({"negative_zero": True}, [(-(2.0**-80), 2.0**-75)], -0.0),
        ({"overflow": "largest"}, [(2.0**64, 2.0**64)], np.finfo(np.float32).max),
    ],
)
def test_each_rival_rule_means_what_it_says(changes, pairs, expected):
    assert bfloat_dot(pairs, **changes) == bits(expected) != bfloat_dot(pairs)
