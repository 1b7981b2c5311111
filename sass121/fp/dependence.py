"""Which bits of its arguments each bit of a function of lanes may depend on."""

import re
from functools import reduce
from itertools import accumulate
from operator import or_
from typing import Any

import numpy as np

from sass121.fp.tracing import BOOL, DType, Trace, Traced

Bits = list[int]  # for each bit of a value, from the lowest, a set of labels as a mask

_OPERAND = re.compile(r"%v\d+|splat \(i\d+ (-?\d+)\)")


def _width(dtype: DType) -> int:
    return 1 if dtype == BOOL else 8 * dtype.itemsize


class Dependence(Trace):
    """Follows labels through a trace. An operation with no rule here mixes all of its bits."""

    def __init__(self) -> None:
        super().__init__()
        self._bits: dict[str, Bits] = {}

    def argument(self, dtype: Any, labels: Bits) -> Traced:
        value = self.value("argument", np.dtype(dtype))
        self._bits[value.name] = labels
        return value

    def labels(self, value: Any) -> Bits:
        known = self._bits.get(value.name) if isinstance(value, Traced) else None
        return known or [0] * _width(value.dtype)

    def emit(self, instruction: str) -> str:
        name, operands = super().emit(instruction), _OPERAND.finditer(instruction)
        self._bits[name] = [reduce(or_, (b for x in operands for b in self._bits.get(x[0], ())), 0)]
        return name

    def value(self, instruction: str, dtype: DType) -> Traced:
        value, width = super().value(instruction, dtype), _width(dtype)
        operands = [int(x[1]) if x[1] else self._bits[x[0]] for x in _OPERAND.finditer(instruction)]
        bits = _follow(instruction.partition(" ")[0], operands, width)
        self._bits[value.name] = bits or self._bits[value.name] * width
        return value


def _follow(opcode: str, operands: list[Bits | int], width: int) -> Bits | None:
    """An operand is a value's labels, or a constant."""
    none, values = [0] * width, [x for x in operands if isinstance(x, list)]
    if opcode in ("and", "or", "add", "mul") and isinstance(operands[0], int):
        operands = operands[::-1]
    match opcode, operands:
        case "bitcast" | "trunc" | "zext", [list(a)]:
            return (a + none)[:width]
        case "sext", [list(a)]:
            return (a + a[-1:] * width)[:width]
        case "and" | "or", [list(a), int(mask)]:
            return [bit * (mask >> n & 1 == (opcode == "and")) for n, bit in enumerate(a)]
        case "shl", [list(a), int(count)] if 0 <= count < width:
            return (none[:count] + a)[:width]
        case "lshr", [list(a), int(count)] if 0 <= count < width:
            return a[count:] + none[:count]
        case "ashr", [list(a), int(count)] if 0 <= count < width:
            return a[count:] + a[-1:] * count
        case "select", [int(holds), chosen, otherwise]:
            taken = chosen if holds else otherwise
            return taken if isinstance(taken, list) else none
        case "add", [list(a), 0]:
            return a
        case "mul", [list(a), int(factor)]:
            shifted = (none[: (factor & -factor).bit_length() - 1] + a)[:width] if factor else none
            return list(accumulate(shifted, or_)) if factor & factor - 1 else shifted
        case "and" | "or" | "xor" | "select" | "phi", _:  # a condition goes to every bit
            spread = (x * width if len(x) == 1 else x for x in values)
            return [reduce(or_, column) for column in zip(none, *spread, strict=True)]
    return None
