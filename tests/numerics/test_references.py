"""The float64 references against mpmath, and the expressions that users write."""

import math

import mpmath
import numpy as np
import pytest

from sass121.errors import SassError
from sass121.fp.native import compile_lanes
from sass121.numerics.exact import measure
from sass121.numerics.references import NAMED, find_reference

OWN = [name for name, reference in NAMED.items() if not reference.caveat]
INF, NAN = math.inf, math.nan


def bits(value):
    return int(np.float32(value).view(np.uint32))


def inputs():
    """Random bits, the usual sizes, powers of two, the tails, and near multiples of pi/2."""
    random = np.random.default_rng(121)
    patterns = random.integers(0x00800000, 0x7F800000, 50).astype(np.uint32).view(np.float32)
    tails = [3.9, 5.9, 9.1, 10.05, 13.2, 14.3, 19.9, 20.1, 26.1, 87.3, 88.7, 103.9, 127.9, 149.9]
    near_zeros = map(float.fromhex, ["0x1.f37c8ap+95", "0x1.47d0fep+34", "0x1.921fb6p+1"])
    sizes = np.float32(
        [
            *patterns,
            *np.exp2(random.uniform(-6, 4, 70)),
            *np.exp2(np.arange(-120.0, 128, 13)),
            *np.exp2(np.arange(-3.0, 4)),
            *tails,
            *near_zeros,
            *[1 - 2**-24, 1 + 2**-23, 10, 100, 1e4, 1e8],
        ]
    )
    return np.concatenate([sizes, -sizes]).astype(np.float64)


def exact(reference, x):
    try:
        with mpmath.workprec(400):
            value = reference.exact(mpmath.mpf(x))
        with mpmath.workprec(350):
            return +value if isinstance(value, mpmath.mpf) else None
    except ZeroDivisionError:
        return mpmath.inf


@pytest.mark.parametrize("name", OWN)
def test_reference_is_within_a_quarter_of_its_margin(name):
    reference, xs = NAMED[name], inputs()
    for x, value in zip(xs, compile_lanes(reference.approximate)(xs).tolist(), strict=True):
        true = exact(reference, x)
        if true is None:
            assert math.isnan(value), x
        elif abs(true) > 1e250:
            assert abs(value) > 1e200, x
        elif abs(true) < 1e-250:
            assert abs(value) < 1e-200 and (value == 0) == (true == 0), x
        else:
            assert abs(value - true) <= abs(true) * reference.margin / 4, x
            assert math.frexp(value)[1] == mpmath.frexp(true)[1], f"{x}: in the wrong binade"


@pytest.mark.parametrize("name", [name for name in OWN if hasattr(math, name)])
def test_name_means_what_it_does_in_c(name):
    for x in (0.3, 0.9) if name != "acosh" else (1.3, 7.0):
        assert float(NAMED[name].exact(mpmath.mpf(x))) == pytest.approx(getattr(math, name)(x))


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "exp": [1, 1, INF, 0],
        "expm1": [0, -0.0, INF, -1],
        "log2": [-INF, -INF, INF, NAN],
        "log1p": [0, -0.0, INF, NAN],
        "rsqrt": [INF, -INF, 0, NAN],
        "cbrt": [0, -0.0, INF, -INF],
        "sin": [0, -0.0, NAN, NAN],
        "cos": [1, 1, NAN, NAN],
        "atan": [0, -0.0, math.pi / 2, -math.pi / 2],
        "tanh": [0, -0.0, 1, -1],
        "sigmoid": [0.5, 0.5, 1, 0],
        "erf": [0, -0.0, 1, -1],
        "erfc": [1, 1, 0, 2],
        "gelu": [0, -0.0, INF, -0.0],
    }.items(),
)
def test_special_values(name, expected):
    with np.errstate(all="ignore"):
        values = NAMED[name].approximate(np.array([0, -0.0, INF, -INF, NAN]))
    assert list(map(repr, values.tolist())) == [repr(float(value)) for value in [*expected, NAN]]


@pytest.mark.parametrize(
    ("name", "x", "y", "ulps"),
    [
        ("tanh", 1e30, 1 - 2**-24, 1),  # the exact value is under 1, where an ulp is 2^-24
        ("cos", 2**-149, 1 + 2**-23, 2),
        ("log2", 8, 3 + 2**-22, 1),
        ("exp2", -150, 0, 0.5),
    ],
)
def test_error_at_the_edge_of_a_binade(name, x, y, ulps):
    assert measure(NAMED[name], bits(x), bits(y)).ulp == ulps


def test_a_true_tie_rounds_to_even():
    assert not measure(NAMED["exp2"], bits(-150), 0).is_misrounded
    assert measure(NAMED["exp2"], bits(-150), 1).is_misrounded


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("x * sigmoid(1.702 * x)", lambda x: x / (1 + math.exp(-1.702 * x))),
        ("sin(pi * x / 3) + x ** -2", lambda x: math.sin(math.pi * x / 3) + x**-2),
        ("pow(fabs(x), 2.2) - max(x, 0)", lambda x: abs(x) ** 2.2 - max(x, 0)),
        ("floor", math.floor),
    ],
)
def test_expression(text, function):
    reference, xs = find_reference(text), [-2.7, 0.4, 1.9]
    expected = pytest.approx([function(x) for x in xs], rel=1e-13)
    with np.errstate(all="ignore"):
        assert reference.approximate(np.array(xs)).tolist() == expected
    assert [float(reference.exact(mpmath.mpf(x))) for x in xs] == expected
    assert "your own expression" in reference.caveat


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("expf", r"did you mean exp\(x\)"),
        ("x ^ 2", "cannot hold 'x \\^ 2'"),
        ("x.real", "cannot hold"),
        ("exp(x, 2)", "1 operand"),
        ("x +", "neither a name nor an expression"),
        ("x * log(-1)", "not a finite real number"),
        ("2", "does not depend on x"),
    ],
)
def test_bad_expression_is_refused(text, message):
    with pytest.raises(SassError, match=message):
        find_reference(text)
