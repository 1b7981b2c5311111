"""The exact values that results are measured from.

Each float64 formula uses only IEEE operations in a fixed order, and no libm. It gives the same bits
on the GPU and on any CPU.
"""

import math
from functools import cache
from typing import NamedTuple

from sass121.errors import SassError
from sass121.numerics.references.evaluation import constant_value
from sass121.numerics.references.expression import CONDITIONS, Node, node, parse
from sass121.numerics.references.named import BASIC, BESSEL, OPERATIONS, Basic

__all__ = ["OPERATIONS", "Reference", "find_reference"]


class Reference(NamedTuple):
    root: Node
    operands: int
    basic: Basic | None  # if it is one of our formulas of x, which needs no intervals
    has_signed_zeros: bool  # no standard gives a sign to the zeros of sinturns and costurns
    needs_gpu: bool


@cache
def find_reference(text: str) -> Reference:
    """A function's name, or an expression in `x` and `x2`."""
    root = parse(text.strip())
    for part in root.walk():
        if part.operands and not part.variables and part.operation not in CONDITIONS:
            _check_constant(part, text)
    names = {part.operation for part in root.walk()}
    needs_gpu = not names.isdisjoint(BESSEL)
    basic = BASIC.get(root.operation) if root.operands == (node("x"),) and not needs_gpu else None
    has_signed_zeros = names.isdisjoint(("sinturns", "costurns"))
    return Reference(root, 1 + ("x2" in root.variables), basic, has_signed_zeros, needs_gpu)


def _check_constant(part: Node, text: str) -> None:
    value = constant_value(part)
    is_written = any(each.operation in ("inf", "nan") for each in part.walk())
    if isinstance(value, float) and not math.isfinite(value) and not is_written:
        raise SassError(f"a constant in the reference {text!r} is not a finite real number")
