"""Derives the constants and polynomials of the correctly rounded functions, and prints them.

    python tools/derive_rounded.py > sass121/numerics/rounded/coefficients.inc

All arithmetic is mpmath's, so every host prints the same file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from derive_coefficients import (
    least_squares,
    literal,
    minimax_weights,
    over_root,
    to_float32,
)
from mpmath import mp, mpf

PRECISION = 240
NODES = 40  # of a fit
CHECKED = 120  # points at which an error is bounded

Real = Callable[[mpf], mpf]


@dataclass
class Fast:
    """A polynomial in float32 whose lowest `steps` steps carry their rounding errors along."""

    name: str
    meaning: str
    exact: Real
    interval: tuple[float, float]
    degree: int
    steps: int
    singles: int = 0  # the lowest coefficients, for which one float is enough
    t_low: float = 0  # the largest low half of the argument, if it has one
    weight: Real | None = None  # turns an error of P into the result's relative error

    def weigh(self, t: mpf) -> mpf:
        return self.weight(t) if self.weight else 1 / self.exact(t)


@dataclass
class Slow:
    """A polynomial in 64-bit fixed point, with `bits` after the point, for |t| < 1/2."""

    name: str
    meaning: str
    exact: Real
    interval: tuple[float, float]
    degree: int
    bits: int = 62


def scaled_tail(a: mpf) -> mpf:
    return mp.ncdf(-a) * mp.exp(a * a / 2)


def log_ratio(t: mpf) -> mpf:
    return mp.log1p(t) / t


def log2_ratio(t: mpf) -> mpf:
    return log_ratio(t) / mp.ln2


REDUCED, NEAR_ONE, SMALL_SQUARE = (-0.3467, 0.3467), (-0.293, 0.4143), (0, 0.4375**2)

FAST = (
    Fast("exp", "e^t", mp.exp, REDUCED, 8, 5, singles=2),
    Fast("exp2", "2^t", lambda t: 2**t, (-0.5, 0.5), 8, 5, singles=1),
    Fast("expm1", "(e^t - 1) / t", lambda t: mp.expm1(t) / t, REDUCED, 7, 4, singles=2),
    Fast("log", "log(1 + t) / t", log_ratio, NEAR_ONE, 14, 7, singles=2),
    Fast("log2", "log2(1 + t) / t", log2_ratio, NEAR_ONE, 14, 7),
    Fast("sin", "sin(r) / r, for t = r^2", over_root(mp.sin), (0, 2.53), 6, 4, 1, t_low=2**-21),
    Fast(
        "erf",
        "-log(erfc(t)) / t",
        lambda t: -mp.log(mp.erfc(t)) / t,
        (0, 4),
        14,
        8,
        weight=lambda t: t * mp.erfc(t) / mp.erf(t),
    ),
    Fast(
        "gelu",
        "Phi(-a) e^(a^2/2), for t = 1 / (a + 4) - 0.15625",
        lambda t: scaled_tail(1 / (t + 0.15625) - 4),
        (-0.0896, 0.0938),
        14,
        10,
        t_low=2**-24.5,
    ),
)

SLOW = (
    Slow("exp", "e^t", mp.exp, REDUCED, 12),
    Slow("log", "log(1 + t) / t", log_ratio, NEAR_ONE, 23),
    Slow("log2", "log2(1 + t) / t", log2_ratio, NEAR_ONE, 23),
    Slow("sin", "sin(pi g) / g, for t = g^2", over_root(mp.sinpi), (0, 0.25), 9, bits=60),
    Slow("tanh", "tanh(a) / a, for t = a^2", over_root(mp.tanh), SMALL_SQUARE, 10),
    Slow("erf", "erf(a) / a, for t = a^2", over_root(mp.erf), SMALL_SQUARE, 9),
    Slow(
        "erfc",
        "erfc(a) e^(a^2), for t = (a - 2.25) / 4",
        lambda t: 2 * scaled_tail(mp.sqrt(2) * (4 * t + 2.25)),
        (-0.4532, 0.4375),
        30,
        bits=60,
    ),
    Slow(
        "gelu",
        "Phi(-a) e^(a^2/2), for t = 0.75 (a - 2.5) / (a + 4)",
        lambda t: scaled_tail((4 * t + 1.875) / (0.75 - t)),
        (-0.4688, 0.4865),
        24,
    ),
)


def chebyshev_nodes(interval: tuple[float, float], count: int) -> list[mpf]:
    low, high = map(mpf, interval)
    return [low + (high - low) * mp.sinpi(mpf(2 * k + 1) / (4 * count)) ** 2 for k in range(count)]


def partial_sums(coefficients: list[mpf], t: mpf) -> list[mpf]:
    """What Horner's rule holds after it has added each coefficient, lowest first."""
    sums = [coefficients[-1]]
    for coefficient in reversed(coefficients[:-1]):
        sums.append(sums[-1] * t + coefficient)
    return sums[::-1]


def half_ulp(value: mpf) -> mpf:
    """Of a float32 that may be a little larger than `value`."""
    return mp.ldexp(1, mp.frexp(value * 1.01)[1] - 25)


def power(value: mpf) -> str:
    return f"2^{float(mp.log(value, 2)):.1f}"


def fit_fast(polynomial: Fast) -> list[mpf]:
    nodes = chebyshev_nodes(polynomial.interval, NODES)
    effects = [(t, polynomial.weigh(t)) for t in nodes]
    wanted = [polynomial.exact(t) * effect for t, effect in effects]
    columns = [[effect * t**k for t, effect in effects] for k in range(polynomial.degree + 1)]
    weights, coefficients = minimax_weights(columns, wanted), []
    # One at a time, so that the higher coefficients make up for the rounding of the lower.
    for k, column in enumerate(columns):
        coefficient = least_squares(columns[k:], wanted, weights)[0]
        if not polynomial.singles <= k < polynomial.steps:
            coefficient = to_float32(coefficient)
        wanted = [goal - coefficient * value for goal, value in zip(wanted, column, strict=True)]
        coefficients.append(coefficient)
    return coefficients


def choose_bias(coefficient: mpf, sums: list[mpf]) -> mpf:
    """A step subtracts its sum from its coefficient, which is exact within a factor of two.

    Where the sums range further, both get a bias that brings them that close.
    """
    if all(0.52 < each / coefficient < 1.92 for each in sums):
        return mpf(0)
    return mp.ldexp(1, mp.frexp(3.2 * max(map(abs, [coefficient, *sums])))[1])


def fast_error(
    polynomial: Fast, t: mpf, sums: list[mpf], biases: list[mpf], c_lows: list[mpf]
) -> mpf:
    """The error of the fit at t, plus the most that all the roundings can add to it."""
    error, low, size, t_low = mpf(0), mpf(0), abs(t), polynomial.t_low
    for k in reversed(range(polynomial.degree)):
        shift = abs(sums[k + 1]) * t_low
        if k >= polynomial.steps:
            error = error * size + half_ulp(sums[k]) + shift
        else:
            dropped = low * t_low
            low = low * size + half_ulp(sums[k] + biases[k]) + abs(c_lows[k]) + shift
            error = error * size + dropped + 5 * half_ulp(low)
    return (abs(sums[0] - polynomial.exact(t)) + error) * polynomial.weigh(t)


def fast_macro(polynomial: Fast) -> Iterator[str]:
    coefficients, steps = fit_fast(polynomial), polynomial.steps
    table = {
        t: partial_sums(coefficients, t) for t in chebyshev_nodes(polynomial.interval, CHECKED)
    }
    biases = [choose_bias(coefficients[k], [s[k] for s in table.values()]) for k in range(steps)]
    highs = [to_float32(c + bias) for c, bias in zip(coefficients, biases, strict=False)]
    lows = [c + bias - high for c, bias, high in zip(coefficients, biases, highs, strict=False)]
    error = max(fast_error(polynomial, t, sums, biases, lows) for t, sums in table.items())
    yield ""
    yield f"// {polynomial.meaning}, on {list(polynomial.interval)}"
    yield f".const {polynomial.name.upper()}_ERROR = {literal(error * 1.02)}  // {power(error)}"
    yield f".macro {polynomial.name}_pair high, low, t{', t_low' * bool(polynomial.t_low)}"
    yield f"    .const has_t_low = {int(bool(polynomial.t_low))}"
    yield f"    .const first_step = {steps - 1}"
    yield f"    .reg p[{steps}]"
    yield f"    MOV p[{steps - 1}], f32_bits({literal(coefficients[-1])})"
    for coefficient in reversed(coefficients[steps:-1]):
        yield f"    FFMA p[{steps - 1}], p[{steps - 1}], t, {literal(coefficient)}"
    for k in reversed(range(steps)):
        numbers = ", ".join(literal(v) if v else "0" for v in (highs[k], lows[k], biases[k]))
        yield f"    pair_step {k}, {f'p[{k - 1}]' if k else 'high'}, {numbers}"
    yield ".end"


def interpolate(polynomial: Slow) -> list[mpf]:
    """Newton's divided differences at Chebyshev's nodes, multiplied out."""
    nodes = chebyshev_nodes(polynomial.interval, polynomial.degree + 1)
    differences = [polynomial.exact(t) for t in nodes]
    for order in range(1, len(nodes)):
        for k in reversed(range(order, len(nodes))):
            differences[k] = (differences[k] - differences[k - 1]) / (nodes[k] - nodes[k - order])
    coefficients: list[mpf] = []
    for node, difference in zip(nodes[::-1], differences[::-1], strict=True):
        pairs = zip([difference, *coefficients], [*coefficients, 0], strict=True)
        coefficients = [raised - node * kept for raised, kept in pairs]
    return coefficients


def fixed(value: mpf, bits: int) -> str:
    return f"{int(mp.ceil(mp.ldexp(value, bits))) % 2**64:#018x}"  # up, as products round down


def slow_macro(polynomial: Slow) -> Iterator[str]:
    coefficients, bits = interpolate(polynomial), polynomial.bits
    table = {
        t: partial_sums(coefficients, t) for t in chebyshev_nodes(polynomial.interval, CHECKED)
    }
    if max(abs(each) for sums in table.values() for each in sums) > 0.99 * 2 ** (63 - bits):
        raise OverflowError(f"the sums of {polynomial.name} do not fit with {bits} bits")
    error = max(
        (abs(sums[0] - polynomial.exact(t)) + mp.ldexp(1.25, -bits) / (1 - abs(t))) / sums[0]
        for t, sums in table.items()
    )
    yield ""
    yield f"// {polynomial.meaning}, on {list(polynomial.interval)}"
    yield f"// {bits} bits after the point; relative error {power(error)}"
    yield f".macro {polynomial.name}_fixed p, t"
    yield "    .reg t_top"
    yield "    top_word t_top, t"
    yield f"    set_fixed p, {fixed(coefficients[-1], bits)}"
    for coefficient in reversed(coefficients[:-1]):
        yield f"    fixed_step {fixed(coefficient, bits)}"
    yield ".end"


def constants() -> Iterator[str]:
    yield "// Each is the sum of its parts."
    for name, value in (("LN2", +mp.ln2), ("PI", +mp.pi)):
        for part in ("HIGH", "MIDDLE", "LOW"):
            yield f".const {name}_{part} = {literal(value)}"
            value -= to_float32(value)
    short = mp.ldexp(mp.nint(mp.ldexp(mp.ln2, 16)), -16)
    yield f".const LN2_SHORT = {literal(short)}  // times an exponent, it is exact"
    yield f".const LN2_REST = {literal(mp.ln2 - short)}"
    yield ""
    for name, value in (("LOG2_E", 1 / mp.ln2), ("ONE_OVER_PI", 1 / mp.pi)):
        yield f".const {name} = {literal(value)}"
    yield f".const SQRT_HALF = {literal(mp.sqrt(0.5))}"
    yield f".const EXP_OVERFLOW = {literal(128 * mp.ln2)}  // the least x whose e^x is infinite"
    yield f".const LN2_LESS_1 = {fixed(mp.ln2 - 1, 64)}"
    yield f".const LN4_LESS_1 = {fixed(2 * mp.ln2 - 1, 64)}"
    yield ""
    yield "// Less the bits of d, it gives the bits of 1/d within 5.1%."
    yield f".const RECIPROCAL_SEED = {0x7F000000 - int(mp.nint((5 - mp.sqrt(24)) * 2**23)):#x}"
    yield ""
    yield "// 2^233 / pi as an integer of nine words, high word first."
    bits = int(mp.ldexp(1 / mp.pi, 233))
    for k in range(9):
        yield f".const ONE_OVER_PI_{k} = {bits >> 32 * (8 - k) & 0xFFFFFFFF:#010x}"


if __name__ == "__main__":
    mp.prec = PRECISION
    print("// Written by tools/derive_rounded.py. Change that script, not this file.\n")
    macros = (*map(fast_macro, FAST), *map(slow_macro, SLOW))
    print(*constants(), *(line for macro in macros for line in macro), sep="\n")
