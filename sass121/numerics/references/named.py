"""The functions that a reference may use: basic ones, and those defined by them."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from sass121.errors import MissingToolError
from sass121.fp.fused import fma
from sass121.fp.lanes import U64, Lanes, rint, where
from sass121.numerics.cuda.tracing import CudaValue
from sass121.numerics.references import circular, exponential, gamma, gaussian
from sass121.numerics.references.series import Formula

# The relative error of a formula. Our own are tested to a quarter of their margin.
OWN_MARGIN = 2.0**-48
WIDE_MARGIN = 2.0**-45

INF = math.inf

# Strict limits (low, high) on the exact value at x, where they are known.
Fences = Callable[[Lanes], tuple[Any, Any]]


class Basic(NamedTuple):
    """A function of one operand, with what it takes to enclose its values over an interval.

    A formula gives zero only for an exact zero. The fences tell on which side of a number the
    exact value lies where float64 cannot: tanh(100) is under 1, and sin(1e-20) under 1e-20.
    """

    approximate: Formula
    shape: Literal["rising", "falling", "valley", "wave", "poles"] = "rising"
    domain: tuple[float, float] = (-INF, INF)
    fences: Fences | None = None
    is_exact: Callable[[Lanes, Lanes], Lanes] | None = None  # of x and the formula's value
    margin: float = OWN_MARGIN
    slack: Callable[[Lanes, Lanes], Lanes] | None = None  # an absolute error beside the margin


def _by_sign(negative: tuple[float, float], positive: tuple[float, float]) -> Fences:
    return lambda x: (
        where(x < 0, float(negative[0]), float(positive[0])),
        where(x < 0, float(negative[1]), float(positive[1])),
    )


def _under_x(limit: float = INF) -> Fences:
    """Of a function that is smaller in size than x, and than `limit`."""
    return lambda x: (
        where((x < 0) & (x > -limit), x, -limit),
        where((x > 0) & (x < limit), x, limit),
    )


def _beyond_x(x: Lanes) -> tuple[Any, Any]:
    is_small = abs(x) < 1
    return where(is_small & (x > 0), x, -INF), where(is_small & (x < 0), x, INF)


def _gelu_fences(x: Lanes) -> tuple[Any, Any]:
    return x * 0.5, where(x > 0, x, -0.0)


def _is_root(x: Lanes, root: Lanes) -> Lanes:
    return fma(root, root, -x) == 0


def _is_power_of_two(x: Lanes, *_: Lanes) -> Lanes:
    return x.view(U64) << 12 == 0


def _on_grid(steps: int) -> Callable[[Lanes, Lanes], Lanes]:
    return lambda x, _: x * steps == rint(x * steps)


def _reduction_slack(x: Lanes, value: Lanes) -> Lanes:
    """The reduction of an angle is good to 2^-103, or to 2^-52 if x needs all of its 53 bits."""
    slack = where(x.view(U64) & 3 == 0, 2.0**-100, 2.0**-49)
    return where(abs(x) < 1, 0.0, slack * fma(value, value, 1.0))


def _bessel(name: str, low: float = -INF) -> Basic:
    def approximate(x: Lanes) -> Lanes:
        if not isinstance(x, CudaValue):
            raise MissingToolError(f"the reference {name} is CUDA's own, and needs a GPU")
        value: Lanes = x.trace.intrinsic(name, x.dtype, x)
        return value

    def slack(x: Lanes, _: Lanes) -> Lanes:
        return where(abs(x) < 0.5, 0.0, WIDE_MARGIN / 8 * exponential.rsqrt(abs(x)))

    def fences(x: Lanes) -> tuple[Any, Any]:
        return _under_x()(x * 0.5) if name == "j1" else (-INF, 1.0)

    return Basic(approximate, "poles", (low, INF), fences, margin=WIDE_MARGIN, slack=slack)


_POSITIVE, _UNIT = (0, INF), (-1, 1)
_EXPONENTIAL = _by_sign((0, 1), (1, INF))
_SIGMOID = _by_sign((0, 0.5), (0.5, 1))
_WITHIN_ONE = _by_sign(_UNIT, _UNIT)
BESSEL = ("j0", "j1", "y0", "y1")

BASIC = {
    "rcp": Basic(exponential.rcp, "falling", is_exact=_is_power_of_two),
    "sqrt": Basic(exponential.square_root, domain=_POSITIVE, is_exact=_is_root),
    "rsqrt": Basic(
        exponential.rsqrt,
        "falling",
        _POSITIVE,
        is_exact=lambda x, value: _is_power_of_two(x) & _is_power_of_two(value),
    ),
    "cbrt": Basic(exponential.cbrt),
    "exp": Basic(exponential.exp, fences=_EXPONENTIAL),
    "exp2": Basic(
        exponential.exp2, fences=_EXPONENTIAL, is_exact=lambda x, _: (x == rint(x)) & (abs(x) < 900)
    ),
    "exp10": Basic(exponential.exp10, fences=_EXPONENTIAL),
    "expm1": Basic(exponential.expm1, fences=lambda x: (where(x > -1, x, -1.0), INF)),
    "log": Basic(exponential.log, domain=_POSITIVE),
    "log2": Basic(exponential.log2, domain=_POSITIVE, is_exact=_is_power_of_two),
    "log10": Basic(exponential.log10, domain=_POSITIVE),
    "log1p": Basic(exponential.log1p, domain=(-1, INF), fences=lambda x: (-INF, x)),
    "sin": Basic(circular.sin, "wave", fences=_under_x(1), slack=_reduction_slack),
    "cos": Basic(circular.cos, "wave", fences=_WITHIN_ONE, slack=_reduction_slack),
    "tan": Basic(circular.tan, "poles", fences=_beyond_x, slack=_reduction_slack),
    "sinpi": Basic(circular.sinpi, "wave", fences=_WITHIN_ONE, is_exact=_on_grid(2)),
    "cospi": Basic(circular.cospi, "wave", fences=_WITHIN_ONE, is_exact=_on_grid(2)),
    "sinturns": Basic(circular.sinturns, "wave", fences=_WITHIN_ONE, is_exact=_on_grid(4)),
    "costurns": Basic(circular.costurns, "wave", fences=_WITHIN_ONE, is_exact=_on_grid(4)),
    "asin": Basic(circular.asin, domain=_UNIT, fences=_beyond_x),
    "acos": Basic(circular.acos, "falling", _UNIT),
    "atan": Basic(circular.atan, fences=_under_x()),
    "sinh": Basic(exponential.sinh, fences=_beyond_x),
    "cosh": Basic(exponential.cosh, "valley", fences=lambda _: (1.0, INF)),
    "tanh": Basic(exponential.tanh, fences=_under_x(1)),
    "asinh": Basic(exponential.asinh, fences=_under_x()),
    "acosh": Basic(exponential.acosh, domain=(1, INF)),
    "atanh": Basic(exponential.atanh, domain=_UNIT, fences=_beyond_x),
    "sigmoid": Basic(exponential.sigmoid, fences=_SIGMOID),
    "erf": Basic(gaussian.erf, fences=_WITHIN_ONE),
    "erfc": Basic(gaussian.erfc, "falling", fences=_by_sign((1, 2), (0, 1))),
    "erfcx": Basic(gaussian.erfcx, "falling", fences=_by_sign((1, INF), (0, 1))),
    "erfinv": Basic(gaussian.erfinv, domain=_UNIT),
    "normcdf": Basic(gaussian.normcdf, fences=_SIGMOID),
    "gelu": Basic(gaussian.gelu, fences=_gelu_fences),
    **{name: _bessel(name, 0 if name[0] == "y" else -INF) for name in BESSEL},
    # Parts of the gamma functions, which only our own definitions use.
    "_stirling": Basic(gamma.stirling, domain=(gamma.SHIFT, INF)),
    "_rising": Basic(gamma.rising, domain=_POSITIVE),
}

_IS_POLE = "x <= 0 and x == rint(x)"
_SLOPE = "1 if abs(x) == abs(x2) == inf else 0 if x == x2 == 0 else abs(x / x2)"
_GELU_INNER = "sqrt(8 / pi) * (x + 0.044715 * x ** 3)"

DEFINITIONS = {
    "silu": "-0 if x == -inf else x * sigmoid(x)",
    "relu": "0 if x <= 0 else x",
    "softplus": "max(x, 0) + log1p(exp(-abs(x)))",
    "mish": "-0 if x == -inf else x * tanh(softplus(x))",
    "elu": "x if x > 0 else expm1(x)",
    "gelu_tanh": f"-0 if x == -inf else x * sigmoid({_GELU_INNER})",
    "logit": "log1p((2 * x - 1) / (1 - x)) if x > 0.25 else log(x / (1 - x))",
    "tanpi": "sinpi(x) / cospi(x)",
    "hypot": "inf if abs(x) == inf or abs(x2) == inf else sqrt(x ** 2 + x2 ** 2)",
    "atan2": f"copysign(pi - atan({_SLOPE}) if copysign(1, x2) < 0 else atan({_SLOPE}), x)",
    "fma": "x * x2 + x3",
}

# Common forms that cancel, as formulas that do not: those sweep as fast as any other.
IDENTITIES = {
    "exp - 1": "expm1(x) + 0",
    "1 - exp": "0 - expm1(x)",
    "1 + tanh": "2 * sigmoid(2 * x)",
    "1 - tanh": "2 * sigmoid(-2 * x)",
    "1 + erf": "erfc(-x)",
    "1 - erf": "erfc(x)",
    "1 - sigmoid": "sigmoid(-x)",
    "1 - normcdf": "normcdf(-x)",
    "1 - cos": "2 * sin(x / 2) ** 2",
    "cosh - 1": "2 * sinh(x / 2) ** 2",
}

# Arbitrary precision has these functions itself. Float64 intervals take them apart.
_SHIFTED = f"_stirling(abs(x) + {gamma.SHIFT} if abs(x) < {gamma.SHIFT} else abs(x))"
_DIVISOR = f"(_rising(abs(x)) if abs(x) < {gamma.SHIFT} else 1)"
_GAMMA, _LOG_GAMMA = f"(exp({_SHIFTED}) / {_DIVISOR})", f"({_SHIFTED} - log({_DIVISOR}))"
_POWER = "(1 if x2 == 0 or x == 1 or x == -1 and x2 == x2 else exp2(x2 * log2(abs(x))))"
EXPANSIONS = {
    "tgamma": f"1 / x if x == 0 else nan if {_IS_POLE} else {_GAMMA} if x > 0"
    f" else -pi / (x * sinpi(x) * {_GAMMA})",
    "lgamma": f"inf if {_IS_POLE} else 0 if x == 1 or x == 2 else {_LOG_GAMMA} if x > 0"
    f" else log(pi / abs(x * sinpi(x))) - {_LOG_GAMMA}",
    "pow": f"nan if -inf < x < 0 and x2 != rint(x2) else -{_POWER}"
    f" if copysign(1, x) < 0 and x2 == rint(x2) and x2 / 2 != rint(x2 / 2) else {_POWER}",
    "gelu": "-0 if x == -inf else x * normcdf(x)",
}

STEPS = ("floor", "ceil", "rint", "trunc")

# What users may call, with the count of its operands.
OPERATIONS = {
    **{name: 1 for name in (*BASIC, *DEFINITIONS, *EXPANSIONS, "abs", *STEPS) if name[0] != "_"},
    **dict.fromkeys(("pow", "hypot", "atan2", "fmod", "copysign", "min", "max"), 2),
    "fma": 3,
}
