"""The bounds that the filter rests on, against mpmath."""

import mpmath
import numpy as np
import pytest
from mpmath import mpf

from sass121.numerics import Function
from sass121.numerics.filter import RUN, SEGMENT, Filter, Way
from sass121.numerics.filter.cubic import NODAL_PRODUCT, NODES
from sass121.numerics.filter.smoothness import fourth_derivatives
from sass121.numerics.references import find_reference

SAME_NAMES = (
    "sqrt exp expm1 log log10 log1p sin cos tan sinpi cospi asin acos atan sinh cosh tanh asinh "
    "acosh atanh sigmoid erf erfc"
)
EXACT = {name: getattr(mpmath, name) for name in SAME_NAMES.split()} | {
    "rcp": lambda x: 1 / x,
    "rsqrt": lambda x: x**-0.5,
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "exp2": lambda x: 2**x,
    "sinturns": lambda x: mpmath.sinpi(2 * x),
    "gelu": lambda x: x * mpmath.erfc(-x / mpmath.sqrt(2)) / 2,
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "x ** -3 - x ** 5 / 7": lambda x: x**-3 - x**5 / 7,
    "exp(-x * x) if x < 1 or x > 4 else 1 / x": lambda x: (
        1 / x if 1 <= x <= 4 else mpmath.exp(-x * x)
    ),
}
CENTRES = np.array(
    [sign * size for size in (1e-3, 0.4, 0.97, 1.04, 1.6, 5, 12) for sign in (1, -1)]
)


@pytest.mark.parametrize("name", EXACT)
def test_the_fourth_derivative_is_bounded(name):
    radii = abs(CENTRES) / 100
    bounds = fourth_derivatives(find_reference(name).root, CENTRES, radii)
    assert np.isfinite(bounds).sum() >= 4
    with mpmath.workprec(200):
        for centre, radius, bound in zip(CENTRES, radii, bounds, strict=True):
            for x in (centre - radius, centre + radius) if np.isfinite(bound) else ():
                derivative = mpmath.diff(EXACT[name], mpf(x), 4, h=mpf(2) ** -40)
                assert abs(derivative) / 24 * radius**4 <= bound


@pytest.mark.parametrize(
    ("name", "x"),
    [("rcp", 0.005), ("abs(x - 1)", 1.005), ("tan", 1.565), ("floor(x)", 7.5), ("log", -3)],
)
def test_poles_kinks_and_steps_have_no_bound(name, x):
    root = find_reference(name).root
    assert fourth_derivatives(root, np.array([x]), np.array([0.01])) == np.inf


def test_the_nodal_product_is_bounded():
    assert abs(np.prod([np.arange(RUN) - float(n) for n in NODES], axis=0)).max() < NODAL_PRODUCT


@pytest.mark.parametrize("x", [40, -60, 80])
def test_a_cubic_stays_within_the_remainder(x):
    first = int(np.float32(x).view(np.uint32))
    filter = Filter(Function("f", "", "exp").specification)
    (way,), _, (remainder,) = filter.survey(np.array([first // SEGMENT]))
    values = np.exp(np.arange(first, first + RUN, dtype=np.uint32).view(np.float32).astype(float))
    cubic = np.polynomial.Polynomial.fit(NODES, values[list(NODES)], 3)
    assert way == Way.CUBIC
    assert remainder / 200 < abs(cubic(np.arange(RUN)) - values).max() < remainder
