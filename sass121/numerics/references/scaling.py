"""An expression rewritten so that its exponentials do not overflow.

Each part becomes a product `size * exp(scale)`, and the scales are added and compared instead of
being raised. So log(1 + exp(x)) comes out as log(exp(-x) + 1) + x where x is large.
"""

from functools import cache
from typing import NamedTuple

from sass121.numerics.references.expression import Node, instance, node

_ZERO, _ONE = node("number"), node("number", number=1)
_MOST_NODES = 200
_DEEPEST = 40

# Functions that grow or decay as exponentials do, in terms that this module takes apart.
_FORMULAS = {
    "exp2": "exp(x * log(2))",
    "exp10": "exp(x * log(10))",
    "expm1": "exp(x) - 1",
    "sinh": "(exp(x) - exp(-x)) / 2",
    "cosh": "(exp(x) + exp(-x)) / 2",
    "sigmoid": "1 / (1 + exp(-x))",
    "normcdf": "erfc(-x * sqrt(0.5)) / 2",
}
# And those that need a formula only where their operand has a scale.
_OF_SCALED = {
    "log2": "log(x) / log(2)",
    "log10": "log(x) / log(10)",
    "log1p": "log(1 + x)",
    "rcp": "1 / x",
    "rsqrt": "1 / sqrt(x)",
}


class _Scaled(NamedTuple):
    size: Node
    scale: Node = _ZERO

    def product(self) -> Node:
        return self.size if self.scale is _ZERO else instance("x * exp(x2)", self)


@cache
def without_overflow(root: Node) -> Node | None:
    """An expression with the same real values, or None if it would be no better."""
    rewritten = _split(root).product() if root.depth <= _DEEPEST else root
    return rewritten if rewritten is not root and len([*rewritten.walk()]) < _MOST_NODES else None


@cache
def _split(part: Node) -> _Scaled:
    name = part.operation
    if not part.variables or not part.operands:
        return _Scaled(part)
    if name in _FORMULAS:
        return _split(instance(_FORMULAS[name], part.operands))
    operands = [_split(operand) for operand in part.operands]
    a, b = operands[0], operands[-1]
    if name == "exp":
        return _Scaled(_ONE, a.product())
    if name == "erfc":
        size = instance("erfcx(x) if x > 0 else erfc(x)", [a.product()])
        return _Scaled(size, instance("-max(x, 0) ** 2", [a.product()]))
    if name == "tgamma":
        sign = instance("1 if x > 0 else nan", [a.product()])
        return _Scaled(sign, node("lgamma", a.product()))
    if any(operand.scale is not _ZERO for operand in operands):
        match name:
            case "multiply":
                return _Scaled(node(name, a.size, b.size), _sum(a.scale, b.scale))
            case "divide":
                return _Scaled(node(name, a.size, b.size), _difference(a.scale, b.scale))
            case "add" | "subtract":
                scale = a.scale if a.scale is b.scale else node("max", a.scale, b.scale)
                terms = (_Scaled(x.size, _difference(x.scale, scale)).product() for x in (a, b))
                return _Scaled(node(name, *terms), scale)
            case "negate" | "abs":
                return _Scaled(node(name, a.size), a.scale)
            case "sqrt":
                return _Scaled(node(name, a.size), instance("x / 2", [a.scale]))
            case "whole_power":
                scale = node("multiply", a.scale, node("number", number=part.number))
                return _Scaled(node(name, a.size, number=part.number), scale)
            case "log":
                return _Scaled(node("add", node(name, a.size), a.scale))
        if name in _OF_SCALED:
            return _split(instance(_OF_SCALED[name], part.operands))
    return _Scaled(node(name, *(operand.product() for operand in operands), number=part.number))


def _sum(a: Node, b: Node) -> Node:
    return b if a is _ZERO else a if b is _ZERO else node("add", a, b)


def _difference(a: Node, b: Node) -> Node:
    """With equal terms cancelled here, since intervals would only add up their widths."""
    if a is b:
        return _ZERO
    if b is _ZERO:
        return a
    if b.operation == "max" and a in b.operands:
        return node("min", *(_difference(a, each) for each in b.operands))
    if a.operation == "max" and b in a.operands:
        return node("max", *(_difference(each, b) for each in a.operands))
    return node("subtract", a, b)
