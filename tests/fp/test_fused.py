"""Float64's fused multiply-add on arrays, against MPFR."""

import gmpy2
import numpy as np

from sass121.fp.fused import fma


def test_float64_is_rounded_once():
    random = np.random.default_rng(0)
    special = [0, -0.0, 5e-324, 1e-308, 1e-160, 1, -1, 1e160, 1.7e308, -1.7e308, np.inf, np.nan]
    drawn = random.integers(0, 1 << 64, (2, 1500), np.uint64).view(np.float64)
    a, b = np.hstack([drawn, 1 + random.integers(0, 1 << 8, (2, 1500)) * 2.0**-30])
    with np.errstate(all="ignore"):
        c = a * b * random.choice([-1, -1 + 2**-52, 2**-53, -(2**-54), 2**53, 2**-200], len(a))
    a, b, c = np.hstack([[a, b, c], np.reshape(np.meshgrid(special, special, special), (3, -1))])
    expected = [float(gmpy2.ieee(64).fma(*map(float, each))) for each in zip(a, b, c, strict=True)]
    assert list(map(repr, fma(a, b, c).tolist())) == list(map(repr, expected))
