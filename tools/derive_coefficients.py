"""Derives the constants and polynomials of the shipped functions, and prints them as SASS.

    python tools/derive_coefficients.py > sass121/numerics/library/coefficients.inc

All arithmetic is mpmath's, so every host prints the same file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mpmath import mp, mpf

PRECISION = 160
NODES = 64
REWEIGHTINGS = 8


@dataclass
class Polynomial:
    """P such that `form(t, P(t))` is close to `exact(t)`. The form must be linear in P."""

    name: str
    meaning: str
    degree: int
    interval: tuple[float, float]
    exact: Callable[[mpf], mpf]
    form: Callable[[mpf, mpf], mpf]


def over_root(function: Callable[[mpf], mpf]) -> Callable[[mpf], mpf]:
    """f(x) / x of an odd function, in terms of x^2."""
    return lambda square: function(mp.sqrt(square)) / mp.sqrt(square)


def scaled_normal_tail(t: mpf) -> mpf:
    a = 1.5 * (0.5 + t) / (0.5 - t)
    return (a + 1.5) * mp.ncdf(-a) * mp.exp(a * a / 2)


POLYNOMIALS = (
    Polynomial(
        "exp", "e^t = 1 + t + t^2 P(t)", 4, (-0.347, 0.347), mp.exp, lambda t, p: 1 + t + t * t * p
    ),
    Polynomial("exp2", "2^t = 1 + t P(t)", 6, (-0.5, 0.5), lambda t: 2**t, lambda t, p: 1 + t * p),
    Polynomial(
        "log",
        "log(1 + t) = t - t^2/2 + t^3 P(t)",
        8,
        (-0.293, 0.4143),
        mp.log1p,
        lambda t, p: t - t * t / 2 + t**3 * p,
    ),
    Polynomial(
        "sin",
        "sin x = x + x t P(t), t = x^2",
        3,
        (0, 0.617),
        over_root(mp.sin),
        lambda t, p: 1 + t * p,
    ),
    Polynomial(
        "cos",
        "cos x = 1 - t/2 + t^2 P(t), t = x^2",
        2,
        (0, 0.617),
        lambda t: mp.cos(mp.sqrt(t)),
        lambda t, p: 1 - t / 2 + t * t * p,
    ),
    Polynomial(
        "tanh",
        "tanh x = x + x t P(t), t = x^2",
        5,
        (0, 0.625**2),
        over_root(mp.tanh),
        lambda t, p: 1 + t * p,
    ),
    Polynomial(
        "erf",
        "erf x = x + x P(t), t = x^2",
        6,
        (0, 0.875**2),
        over_root(mp.erf),
        lambda _, p: 1 + p,
    ),
    Polynomial(
        "erfc",
        "erf x = 1 - e^(-x^2) P(t), t = x - 1",
        8,
        (-0.125, 3),
        lambda t: mp.erf(t + 1),
        lambda t, p: 1 - mp.exp(-((t + 1) ** 2)) * p,
    ),
    Polynomial(
        "gelu",
        "Phi(-a) = e^(-a^2/2) (0.625 + P(t)) / (a + 1.5), t = a / (a + 1.5) - 0.5",
        11,
        (-0.5, 0.40625),
        scaled_normal_tail,
        lambda _, p: 0.625 + p,
    ),
)


def to_float32(value: mpf) -> mpf:
    with mp.workprec(24):
        return +value


def least_squares(columns: list[list[mpf]], wanted: list[mpf], weights: list[mpf]) -> list[mpf]:
    weighted = [[w * value for w, value in zip(weights, column, strict=True)] for column in columns]
    normal = [[mp.fdot(row, column) for column in columns] for row in weighted]
    return list(mp.lu_solve(normal, [mp.fdot(row, wanted) for row in weighted]))


def minimax_weights(columns: list[list[mpf]], wanted: list[mpf]) -> list[mpf]:
    """Lawson's iteration: weights under which least squares nearly minimises the largest error."""
    weights = [mpf(1)] * len(wanted)
    for _ in range(REWEIGHTINGS):
        solution = least_squares(columns, wanted, weights)
        rows = zip(weights, wanted, *columns, strict=True)
        weights = [weight * abs(mp.fdot(row, solution) - goal) for weight, goal, *row in rows]
        total = mp.fsum(weights)
        weights = [weight / total for weight in weights]
    return weights


def fit(polynomial: Polynomial) -> tuple[list[mpf], mpf]:
    """The float32 coefficients, lowest first, and the largest relative error at the nodes."""
    low, high = map(mpf, polynomial.interval)
    nodes = [low + (high - low) * mp.sinpi((k + 0.5) / (2 * NODES)) ** 2 for k in range(NODES)]
    form, exact = polynomial.form, polynomial.exact
    wanted = [1 - form(t, 0) / exact(t) for t in nodes]
    effects = [(t, (form(t, 1) - form(t, 0)) / exact(t)) for t in nodes]
    columns = [[effect * t**k for t, effect in effects] for k in range(polynomial.degree + 1)]
    weights = minimax_weights(columns, wanted)
    coefficients = []
    # One at a time, so that the higher coefficients make up for the rounding of the lower.
    for k, column in enumerate(columns):
        coefficient = to_float32(least_squares(columns[k:], wanted, weights)[0])
        wanted = [goal - coefficient * value for goal, value in zip(wanted, column, strict=True)]
        coefficients.append(coefficient)
    return coefficients, max(map(abs, wanted))


def literal(value: mpf) -> str:
    return float(to_float32(value)).hex().replace("0000000p", "p")


def constants() -> Iterator[str]:
    yield "// Each _LOW is what the rounding to float32 took from its _HIGH."
    for name, value in (("LN2", +mp.ln2), ("LOG2_E", 1 / mp.ln2), ("HALF_PI", mp.pi / 2)):
        yield f".const {name}_HIGH = {literal(value)}"
        yield f".const {name}_LOW = {literal(value - to_float32(value))}"
    yield f".const SQRT_HALF = {literal(mp.sqrt(0.5))}"
    yield ""
    yield "// Less the bits of d, it gives the bits of 1/d within 5.1%, as much above as below."
    yield f".const RECIPROCAL_SEED = {0x7F000000 - int(mp.nint((5 - mp.sqrt(24)) * 2**23)):#x}"
    yield ""
    yield "// 2/pi * 2^200 as a 256-bit integer, high word first."
    with mp.workprec(256):
        bits = int(mp.ldexp(2 / mp.pi, 200))
    for k in range(8):
        yield f".const TWO_OVER_PI_{k} = {bits >> 32 * (7 - k) & 0xFFFFFFFF:#010x}"


def horner(polynomial: Polynomial) -> Iterator[str]:
    (*lower, highest), error = fit(polynomial)
    low, high = polynomial.interval
    yield ""
    yield f"// {polynomial.meaning}"
    yield f"// Relative error 2^{float(mp.log(error, 2)):.1f} for t in [{low}, {high}]."
    yield f".macro {polynomial.name}_polynomial p, t"
    yield f"    MOV p, f32_bits({literal(highest)})"
    for coefficient in reversed(lower):
        yield f"    FFMA p, p, t, {literal(coefficient)}"
    yield ".end"


if __name__ == "__main__":
    mp.prec = PRECISION
    print("// Written by tools/derive_coefficients.py. Change that script, not this file.\n")
    print(*constants(), *(line for each in POLYNOMIALS for line in horner(each)), sep="\n")
