"""The functions of references in arbitrary precision, exact wherever their value is rational."""

import math
from collections.abc import Callable

from flint import arb, fmpq

from sass121.numerics.references import reals
from sass121.numerics.references.named import BASIC
from sass121.numerics.references.reals import (
    MOST_BITS,
    ONE,
    ZERO,
    Real,
    Value,
    absolute,
    add,
    compare,
    divide,
    is_nan,
    is_negative,
    multiply,
    negate,
    of_ball,
    of_float,
    real,
    sign,
    subtract,
)

INF, NAN = math.inf, math.nan

_HALF, _TWO = Real(fmpq(1, 2)), Real(fmpq(2))
_SATURATED = 8  # from here on, a function near its limit is kept as that limit and a remainder

# Odd functions, which keep a zero and its sign, with their limits at +infinity.
_ODD = {
    **dict.fromkeys(("sin", "tan", "sinpi", "sinturns", "asin", "atanh", "erfinv"), NAN),
    **dict.fromkeys(("cbrt", "sinh", "asinh"), INF),
    **{"tanh": 1.0, "erf": 1.0, "j1": 0.0},
}
# The values at -infinity and +infinity of the others, where the function has them.
_LIMITS = {
    **dict.fromkeys(("exp", "exp2", "exp10"), (0.0, INF)),
    **dict.fromkeys(("sqrt", "log", "log2", "log10", "log1p", "acosh", "tgamma"), (NAN, INF)),
    **dict.fromkeys(("sigmoid", "normcdf"), (0.0, 1.0)),
    **dict.fromkeys(("cosh", "lgamma"), (INF, INF)),
    **dict.fromkeys(("y0", "y1"), (NAN, 0.0)),
    **{"expm1": (-1.0, INF), "erfc": (2.0, 0.0), "erfcx": (INF, 0.0), "j0": (0.0, 0.0)},
}
_AT_ZERO = {
    **dict.fromkeys(("log", "log2", "log10", "y0", "y1"), -INF),
    **dict.fromkeys(("exp", "exp2", "exp10", "cos", "cospi", "costurns", "cosh"), 1.0),
    **dict.fromkeys(("erfc", "erfcx", "j0"), 1.0),
    **{"sigmoid": 0.5, "normcdf": 0.5, "acosh": NAN, "lgamma": INF},
}
_POLES = {"log1p": -INF, "atanh": INF, "erfinv": INF}  # at the ends of their domains


def apply(name: str, a: Value) -> Value:
    if name in _COMPOSED:
        return _COMPOSED[name](a)
    if isinstance(a, float):
        return _at_special(name, a)
    for end, side in zip(BASIC[name].domain if name in BASIC else (), (-1, 1), strict=False):
        if abs(end) < INF and (beyond := side * compare(a, of_float(float(end)))) >= 0:
            if beyond:
                return NAN
            if name in _POLES:
                return math.copysign(_POLES[name], end)
    if name in _OF_REALS:
        return _OF_REALS[name](a)
    return of_ball(getattr(a.ball, name)())


def _at_special(name: str, a: float) -> Value:
    if math.isnan(a):
        return a
    if a == 0:
        if name in ("acos", "tgamma"):
            return of_ball(arb.pi() / 2) if name == "acos" else math.copysign(INF, a)
        return of_float(_AT_ZERO.get(name, a))
    if name == "atan":
        return of_ball(arb.pi() / 2 * math.copysign(1, a))
    if name in _ODD:
        return of_float(math.copysign(_ODD[name], a))
    return of_float(_LIMITS.get(name, (NAN, NAN))[a > 0])


def _root(number: fmpq, degree: int) -> fmpq | None:
    """Of a positive fraction, if it is a fraction."""
    root = fmpq(number.p.root(degree), number.q.root(degree))
    return root if root**degree == number else None


def _sqrt(a: Real) -> Value:
    ball = a.ball.sqrt()
    if a.head and (root := _root(a.head, 2)):
        return real(root, None if a.tail is None else a.tail / (ball + root))
    return of_ball(ball)


def _cbrt(a: Real) -> Value:
    return with_sign(power(absolute(a), Real(fmpq(1, 3))), a)


def _exp(a: Real) -> Value:
    ball = a.ball
    return real(ONE.head, ball.expm1()) if abs(ball) < 2.0**-9 else of_ball(ball.exp())


def _log(a: Real) -> Value:
    if a.head == 1:
        return 0.0 if a.tail is None else of_ball(a.tail.log1p())
    return of_ball(a.ball.log())


def _logarithm(a: Real, base: int) -> Value:
    value = divide(_log(a), of_ball(arb(base).log()))
    if a.tail is None and isinstance(value, Real):
        whole = round(float(value.ball))
        return Real(fmpq(whole)) if fmpq(base) ** whole == a.head else value
    return value


def _tanh(a: Real) -> Value:
    if not abs(a.ball) > _SATURATED:
        return of_ball(a.ball.tanh())
    decay = (-2 * abs(a.ball)).exp()
    return with_sign(real(ONE.head, -2 * decay / (1 + decay)), a)


def _sigmoid(a: Real) -> Value:
    decay = apply("exp", negate(absolute(a)))
    return divide(decay if is_negative(a) else ONE, add(ONE, decay))


def _complement(ball: arb) -> arb:
    """erfc of a positive ball, from its ends: Arb's own bound would lose a tiny value's sign."""
    return ball.erfc() if ball.is_exact() else ball.lower().erfc().union(ball.upper().erfc())


def _erf(a: Real) -> Value:
    if not abs(a.ball) > _SATURATED:
        return of_ball(a.ball.erf())
    return with_sign(real(ONE.head, -_complement(abs(a.ball))), a)


def _erfc(a: Real) -> Value:
    return of_ball(_complement(a.ball)) if a.ball > 1 else subtract(ONE, _erf(a))


def _erfc_ball(a: Real) -> arb:
    return _complement(a.ball) if a.ball > 1 else a.ball.erfc()


def _half_turns(a: Value, is_cosine: bool) -> Value:
    assert isinstance(a, Real)
    if a.tail is not None:
        return of_ball(a.ball.cos_pi() if is_cosine else a.ball.sin_pi())
    value = of_ball(arb.cos_pi_fmpq(a.head) if is_cosine else arb.sin_pi_fmpq(a.head))
    return with_sign(value, a) if isinstance(value, float) and not is_cosine else value


def _gamma(a: Real, is_logarithm: bool) -> Value:
    ball = a.ball
    if sign(a) > 0:
        return of_ball(ball.lgamma() if is_logarithm else ball.gamma())
    if reals.floor(a)[1]:
        return INF if is_logarithm else NAN
    factor = -arb.pi() / (ball * ball.sin_pi())
    return of_ball(
        abs(factor).log() - (-ball).lgamma() if is_logarithm else factor / (-ball).gamma()
    )


def with_sign(a: Value, b: Value) -> Value:
    if is_nan(b):
        return b
    return negate(absolute(a)) if is_negative(b) else absolute(a)


def power(a: Value, b: Value) -> Value:
    """C's pow."""
    if b == 0.0 or a == ONE:
        return ONE
    if is_nan(a) or is_nan(b):
        return NAN
    if isinstance(b, float):
        side = compare(absolute(a), ONE) * math.copysign(1, b)
        return ONE if side == 0 else INF if side > 0 else 0.0
    if is_negative(a):
        whole, is_whole = reals.floor(b)
        if not is_whole and isinstance(a, Real):
            return NAN
        size = power(negate(a), b)
        return negate(size) if is_whole and whole.p % 2 else size
    if isinstance(a, float):
        return a if sign(b) > 0 else divide(ONE, a)
    if a.tail is None and b.tail is None and b.head.q <= 1 << 12:
        root = _root(a.head, int(b.head.q))
        if root and root.height_bits() * abs(b.head.p) <= MOST_BITS:
            return Real(root ** int(b.head.p))
    return apply("exp", multiply(b, _log(a)))


def whole_power(a: Value, exponent: int) -> Value:
    if exponent < 0:
        return divide(ONE, whole_power(a, -exponent))
    if exponent == 1:
        return a
    root = whole_power(a, exponent // 2)
    return multiply(multiply(root, root), a) if exponent % 2 else multiply(root, root)


def step(name: str, a: Value) -> Value:
    """floor, ceil, rint or trunc."""
    if isinstance(a, float):
        return a
    whole, is_whole = reals.floor(a)
    if is_whole:
        return a
    if name == "rint":
        side = compare(a, Real(whole + _HALF.head))
        goes_up = side > 0 or (side == 0 and whole.p % 2 == 1)
    else:
        goes_up = name == "ceil" or (name == "trunc" and whole < 0)
    return with_sign(real(whole + int(goes_up)), a)


def remainder(a: Value, b: Value) -> Value:
    """C's fmod."""
    if is_nan(a) or is_nan(b) or b == 0.0 or a in (INF, -INF):
        return NAN
    if isinstance(a, float) or isinstance(b, float):
        return a
    return with_sign(subtract(a, multiply(b, step("trunc", divide(a, b)))), a)


def largest(a: Value, b: Value) -> Value:
    if is_nan(a) or is_nan(b):
        return a if is_nan(b) else b
    side = 0 if a is b else compare(a, b)
    return b if side < 0 or (side == 0 and is_negative(a)) else a


def _gelu(a: Value) -> Value:
    return -0.0 if a == -INF else multiply(a, apply("normcdf", a))


_COMPOSED: dict[str, Callable[[Value], Value]] = {
    "rcp": lambda a: divide(ONE, a),
    "rsqrt": lambda a: divide(ONE, apply("sqrt", a)),
    "gelu": _gelu,
}
_OF_REALS: dict[str, Callable[[Real], Value]] = {
    "sqrt": _sqrt,
    "cbrt": _cbrt,
    "exp": _exp,
    "exp2": lambda a: power(_TWO, a),
    "exp10": lambda a: power(Real(fmpq(10)), a),
    "expm1": lambda a: subtract(_exp(a), ONE),
    "log": _log,
    "log2": lambda a: _logarithm(a, 2),
    "log10": lambda a: _logarithm(a, 10),
    "log1p": lambda a: apply("log", add(ONE, a)),
    "sinpi": lambda a: _half_turns(a, False),
    "cospi": lambda a: _half_turns(a, True),
    "sinturns": lambda a: _half_turns(multiply(a, _TWO), False),
    "costurns": lambda a: _half_turns(multiply(a, _TWO), True),
    "tanh": _tanh,
    "sigmoid": _sigmoid,
    "erf": _erf,
    "erfc": _erfc,
    "erfcx": lambda a: of_ball((a.ball * a.ball).exp() * _erfc_ball(a)),
    "normcdf": lambda a: multiply(apply("erfc", Real(ZERO, -a.ball / arb(2).sqrt())), _HALF),
    "tgamma": lambda a: _gamma(a, False),
    "lgamma": lambda a: _gamma(a, True),
    "j0": lambda a: of_ball(abs(a.ball).bessel_j(0)),
    "j1": lambda a: of_ball(abs(a.ball).bessel_j(1) * sign(a)),
    "y0": lambda a: of_ball(a.ball.bessel_y(0)),
    "y1": lambda a: of_ball(a.ball.bessel_y(1)),
}
