"""A slow, plain judge of one result, written from the manual's rules with MPFR.

It imports nothing of the product. Where it cannot be sure of an exact value, it abstains.
"""

import math
import operator
from typing import NamedTuple

import gmpy2
import ml_dtypes
import numpy as np
from gmpy2 import mpfr, mpq

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}
BITS = 1200
INF, NAN = math.inf, math.nan


class Abstain(Exception):
    pass


class Type:
    def __init__(self, name):
        self.name, self.dtype = name, np.dtype(DTYPES[name])
        info = ml_dtypes.finfo(self.dtype)
        self.width, self.digits = 8 * self.dtype.itemsize, info.nmant + 1
        self.largest, self.normal = mpq(float(info.max)), mpq(float(info.smallest_normal))
        self.beyond = 2 * binade(self.largest)

    def value(self, bits):
        with np.errstate(invalid="ignore"):
            return float(np.array(bits, f"u{self.width // 8}").view(self.dtype))

    def bits(self, value):
        with np.errstate(over="ignore", invalid="ignore"):
            return int(np.array(value, np.float64).astype(self.dtype).view(f"u{self.width // 8}"))

    def ulp(self, size):
        return binade(max(size, self.normal)) / 2 ** (self.digits - 1)

    def rounded(self, size):
        steps = size / self.ulp(size)
        whole = math.floor(steps + mpq(1, 2))
        return (whole - (whole - steps == mpq(1, 2) and whole % 2)) * self.ulp(size)

    def overflows(self, size):
        return self.rounded(size) > self.largest if self.width == 8 else size >= self.beyond


def binade(size):
    power = mpq(2) ** (size.numerator.bit_length() - size.denominator.bit_length())
    return power if power <= size else power / 2


def sinpi(x):
    if gmpy2.is_integer(2 * x):
        return gmpy2.copy_sign(mpfr(0), x) if gmpy2.is_integer(x) else mpfr(2 - int(2 * x) % 4)
    return gmpy2.sin(gmpy2.const_pi() * gmpy2.fmod(x, 2))


def sigmoid(x):
    return 1 / (1 + gmpy2.exp(-x))


def times(factor):
    """x times a factor that vanishes at -inf."""
    return lambda x: mpfr("-0") if x == -INF else x * factor(x)


def normcdf(x):
    return gmpy2.erfc(-x / gmpy2.sqrt(2)) / 2 if x else mpfr(0.5)


def softplus(x):
    return gmpy2.log1p(gmpy2.exp(x))


MPFR_NAMES = """sqrt cbrt exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh
cosh tanh asinh acosh atanh erf erfc rint"""
UNARY = {
    **{name: getattr(gmpy2, name) for name in MPFR_NAMES.split()},
    **{name: getattr(gmpy2, f"rint_{name}") for name in ("floor", "ceil", "trunc")},
    "abs": abs,
    "rcp": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / gmpy2.sqrt(x),
    "sinpi": sinpi,
    "sigmoid": sigmoid,
    "normcdf": normcdf,
    "softplus": softplus,
    "gelu": times(normcdf),
    "silu": times(sigmoid),
    "mish": times(lambda x: gmpy2.tanh(softplus(x))),
    "relu": lambda x: mpfr(0) if x <= 0 else x,
    "elu": lambda x: x if x > 0 else gmpy2.expm1(x),
    "erfcx": lambda x: gmpy2.exp(x * x) * gmpy2.erfc(x) if x != INF else mpfr(0),
    "tgamma": gmpy2.gamma,
    "lgamma": lambda x: gmpy2.lgamma(x)[0],
}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
BINARY = {
    "pow": operator.pow,
    "hypot": gmpy2.hypot,
    "atan2": gmpy2.atan2,
    "fmod": gmpy2.fmod,
    "min": gmpy2.minnum,
    "max": gmpy2.maxnum,
}
RELATIONS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, ">": operator.gt}


def is_rational(value):
    return isinstance(value, mpq)


def is_exact(value):
    return is_rational(value) or not gmpy2.is_regular(value)


def exactly(number):
    """A fraction, or MPFR's own zero, infinity or NaN."""
    return mpq(number) if 0 < abs(number) < INF else mpfr(number)


def walk(tree, operands):
    """A tree is a variable's index, a number's text, or an operation and its operands."""
    if isinstance(tree, int):
        return exactly(operands[tree])
    if isinstance(tree, str):
        return exactly(float.fromhex(tree) if "x" in tree else mpq(tree))
    name, *parts = tree
    if name in RELATIONS:
        a, b = (walk(part, operands) for part in parts[:2])
        if not (is_exact(a) and is_exact(b)) and abs(a - b) <= abs(a) * mpfr(2) ** -BITS:
            raise Abstain
        return walk(parts[2] if RELATIONS[name](a, b) else parts[3], operands)
    values = [walk(part, operands) for part in parts]
    if name in ARITHMETIC and all(map(is_rational, values)):
        return exactly(ARITHMETIC[name](*values))
    context = gmpy2.get_context()
    context.clear_flags()
    value = mpfr((ARITHMETIC | UNARY | BINARY)[name](*map(mpfr, values)))
    is_limit = len(operands) == 1 and math.isinf(operands[0])
    is_form = (name in ARITHMETIC and gmpy2.is_nan(value)) or (name == "pow" and value == 1)
    if context.overflow or context.underflow or (is_limit and is_form):
        raise Abstain
    has_special = any(not is_rational(each) and is_exact(each) for each in values)
    if gmpy2.is_regular(value) and not (-20_000 < gmpy2.get_exp(value) < 20_000):
        raise Abstain
    if not context.inexact and all(map(is_exact, values)):
        return exactly(value)
    if gmpy2.is_nan(value) or (has_special and not gmpy2.is_regular(value)):
        return value
    if name == "fmod" and abs(abs(value / values[1]) - 1) < mpfr(2) ** (-BITS // 2):
        raise Abstain
    short, noise = mpfr(value, BITS // 4), mpfr(2) ** (-context.precision * 3 // 4)
    if not gmpy2.is_regular(value) or abs(value - short) < abs(value) * noise:
        raise Abstain  # it was rounded, and is so nearly short that the rounding may have decided
    return value


def exact_value(tree, operands):
    """A fraction, or a float for a zero, an infinity or a NaN."""
    values = []
    for bits in (BITS, 2 * BITS):
        with gmpy2.context(precision=bits):
            value = walk(tree, operands)
            if is_exact(value):
                return value if is_rational(value) else float(value)
            values.append(mpq(value))
    if abs(values[0] - values[1]) > abs(values[1]) / 2 ** (BITS // 2):
        raise Abstain
    return values[1]


class Verdict(NamedTuple):
    is_wrong: bool
    is_misrounded: bool
    over: tuple
    ulps: float = 0
    is_nan_for_number: bool = False

    @property
    def fails(self):
        return self.is_wrong or any(self.over)


class Rules(NamedTuple):
    operand: Type
    result: Type
    bounds: tuple  # of a limit and a metric
    flushes: bool

    def readings(self, operands):
        """The operands as given, and as zeros if they may be flushed."""
        flushed = [x * 0 if abs(x) < self.operand.normal else x for x in operands]
        is_changed = any(x != 0 == zero for x, zero in zip(operands, flushed, strict=True))
        return [operands, flushed] if self.flushes and is_changed else [operands]

    def judge(self, operands, exacts, y):
        """`exacts` has the exact value of each reading."""
        is_prescribed = all(abs(x) in (0, INF) for x in operands)
        given, *others = (self.judge_reading(exact, y, is_prescribed) for exact in exacts)
        for zero in others:
            if not zero.fails and (given.fails or not zero.is_misrounded):
                return zero
        return given

    def judge_reading(self, exact, y, is_prescribed):
        kind = self.result

        def unmeasured(is_wrong, **more):
            return Verdict(is_wrong, is_wrong, (False,) * len(self.bounds), **more)

        if exact != exact:
            return unmeasured(y == y)
        is_negative = exact < 0 or (exact == 0 and math.copysign(1, exact) < 0)
        y = -y if is_negative else y
        if abs(exact) == INF or kind.overflows(size := abs(mpq(exact))):
            is_infinite = y != y if kind.name == "e4m3" else y == INF
            return unmeasured(not (is_infinite or (kind.width == 8 and y == kind.largest)))
        if y != y:
            return unmeasured(True, is_nan_for_number=True)
        is_wrong = False
        if y == 0 and size < kind.normal:
            is_wrong = math.copysign(1, y) < 0
            if size and self.flushes:
                return unmeasured(is_wrong)
            is_wrong |= size > 16 * kind.ulp(size)
        y = mpq(y) if abs(y) < INF else kind.beyond * int(math.copysign(1, y))
        error, is_misrounded = abs(y - size), y != kind.rounded(size)
        is_wrong |= is_prescribed and size == kind.rounded(size) != y
        units = {"ulp": kind.ulp(size), "absolute": 1, "relative": size and max(size, kind.normal)}
        over = tuple(
            is_misrounded if (limit, metric) == (0.5, "ulp") else error > mpq(limit) * units[metric]
            for limit, metric in self.bounds
        )
        ulps = error / units["ulp"]
        return Verdict(is_wrong, is_misrounded, over, float(ulps) if ulps < 2**1000 else INF)
