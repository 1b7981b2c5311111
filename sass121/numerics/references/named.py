"""The named references: each as float64 lanes for every input, and in mpmath for the few."""

from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp

from sass121.errors import MissingToolError
from sass121.fp.lanes import Lanes, where
from sass121.numerics.cuda.tracing import CudaValue
from sass121.numerics.references import circular, exponential, gaussian
from sass121.numerics.references.series import Formula, off_the_tie, short_of

# A result is a near-tie if the float64 value is this close, relatively, to halfway between two
# float32 values. Our own formulas are tested to a quarter of their margin.
OWN_MARGIN = 2.0**-48
WIDE_MARGIN = 2.0**-45


class Reference(NamedTuple):
    approximate: Formula
    exact: Callable[[Any], Any]  # of an mpf, at mpmath's working precision
    margin: float = OWN_MARGIN
    caveat: str = ""  # why the counts may not be exact


def _library(name: str, exact: Callable[[Any], Any]) -> Reference:
    def approximate(x: Lanes) -> Lanes:
        if not isinstance(x, CudaValue):
            raise MissingToolError(f"the reference {name} is CUDA's own, and needs a GPU")
        value: Lanes = x.trace.intrinsic(name, x.dtype, x)
        if name == "j0":
            return short_of(1, value, x == 0)
        return off_the_tie(x, value, where(x < 0, 1.0, -1.0)) if name == "j1" else value

    caveat = f"{name} is CUDA's float64 function: counts are exact where it is right to 2^-45"
    return Reference(approximate, exact, WIDE_MARGIN, caveat)


def _saturating(exact: Callable[[Any], Any], low: float, high: float) -> Callable[[Any], Any]:
    """Past its ends, a function is within 2^-240 of a limit, and must not be rounded onto it."""
    return lambda x: exact(mp.mpf(min(max(x, low), high)))


_normcdf = _saturating(mp.ncdf, -1e6, 19)

NAMED = {
    "rcp": Reference(exponential.rcp, lambda x: 1 / x),
    "sqrt": Reference(exponential.square_root, mp.sqrt),
    "rsqrt": Reference(exponential.rsqrt, lambda x: 1 / mp.sqrt(x)),
    "cbrt": Reference(exponential.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "exp": Reference(exponential.exp, mp.exp),
    "exp2": Reference(exponential.exp2, lambda x: mp.power(2, x)),
    "exp10": Reference(exponential.exp10, lambda x: mp.power(10, x)),
    "expm1": Reference(exponential.expm1, _saturating(mp.expm1, -180, mp.inf)),
    "log": Reference(exponential.log, mp.log),
    "log2": Reference(exponential.log2, lambda x: mp.log(x, 2)),
    "log10": Reference(exponential.log10, mp.log10),
    "log1p": Reference(exponential.log1p, mp.log1p),
    "sin": Reference(circular.sin, mp.sin),
    "cos": Reference(circular.cos, mp.cos),
    "tan": Reference(circular.tan, mp.tan),
    "sinpi": Reference(circular.sinpi, mp.sinpi),
    "cospi": Reference(circular.cospi, mp.cospi),
    "sinturns": Reference(circular.sinturns, lambda x: mp.sinpi(2 * x)),
    "costurns": Reference(circular.costurns, lambda x: mp.cospi(2 * x)),
    "asin": Reference(circular.asin, mp.asin),
    "acos": Reference(circular.acos, mp.acos),
    "atan": Reference(circular.atan, mp.atan),
    "sinh": Reference(exponential.sinh, mp.sinh),
    "cosh": Reference(exponential.cosh, mp.cosh),
    "tanh": Reference(exponential.tanh, _saturating(mp.tanh, -90, 90)),
    "asinh": Reference(exponential.asinh, mp.asinh),
    "acosh": Reference(exponential.acosh, mp.acosh),
    "atanh": Reference(exponential.atanh, mp.atanh),
    "sigmoid": Reference(exponential.sigmoid, _saturating(mp.sigmoid, -mp.inf, 180)),
    "erf": Reference(gaussian.erf, _saturating(mp.erf, -13, 13)),
    "erfc": Reference(gaussian.erfc, _saturating(mp.erfc, -13, 1e6)),
    "normcdf": Reference(gaussian.normcdf, _normcdf),
    "gelu": Reference(gaussian.gelu, lambda x: x * _normcdf(x)),
    "erfinv": _library("erfinv", mp.erfinv),
    "tgamma": _library("tgamma", mp.gamma),
    "lgamma": _library("lgamma", lambda x: mp.loggamma(x).real),
    "j0": _library("j0", mp.j0),
    "j1": _library("j1", mp.j1),
    "y0": _library("y0", lambda x: mp.bessely(0, x)),
    "y1": _library("y1", lambda x: mp.bessely(1, x)),
}
