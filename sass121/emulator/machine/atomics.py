"""Atomic operations. Threads that share an address take their turns in the order of their lanes."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sass121.emulator.machine.accesses import next_address, reach
from sass121.emulator.meanings.floating import Unit
from sass121.emulator.memory import Array, Space
from sass121.emulator.operation import Operation
from sass121.emulator.wave import COLLECTIVE, Wave
from sass121.fp.formats import BFLOAT, DOUBLE, HALF, SINGLE, Format
from sass121.fp.lanes import I32, I64, U32, U64, constant, maximum, minimum, where

Update = Callable[..., Any]  # from the old value and the operands to the new value

_INTEGERS: dict[str, Any] = {"32": U32, "S32": I32, "64": U64, "S64": I64}
_FLOATS = {"F32": SINGLE, "F64": DOUBLE, "F16x2": HALF, "BF16x2": BFLOAT}
_ASSOCIATIVE: dict[str, Update] = {
    "ADD": operator.add,
    "MIN": minimum,
    "MAX": maximum,
    "AND": operator.and_,
    "OR": operator.or_,
    "XOR": operator.xor,
    "EXCH": lambda old, new: new,
}
_OTHERS: dict[str, Update] = {
    "INC": lambda old, limit: where(old >= limit, 0, old + 1),
    "DEC": lambda old, limit: where((old == 0) | (old > limit), limit, old - 1),
    "CAS": lambda old, expected, new: where(old == expected, new, old),
}


def _float_addition(op: Operation, format: Format) -> Update:
    op.one_of("ADD")
    add = Unit.of(op, format).add
    if format.width == 16:
        return lambda a, b: add(a & 0xFFFF, b & 0xFFFF) | add(a >> 16, b >> 16) << 16
    if format == DOUBLE:  # a NaN passes through as it is, even a signalling one
        return lambda a, b: where(DOUBLE.is_nan(b), b, where(DOUBLE.is_nan(a), a, add(a, b)))
    return add


@COLLECTIVE.of("ATOM", "ATOMG", "ATOMS", "REDG")
def atomic(op: Operation, wave: Wave) -> None:
    addresses, format = next_address(op, wave), op.choice(_FLOATS, None)
    dtype = np.dtype(format.dtype if format else op.choice(_INTEGERS, U32))
    operands = [op.bits(8 * dtype.itemsize).view(dtype) for _ in op.sources[:]]
    reports_success = op.flag("CAST") and op.one_of("SPIN")
    if format:
        update = _float_addition(op, format)
    elif op.flag("POPC") and op.one_of("INC"):
        update, operands = operator.add, [constant(1, dtype)]
    else:
        update = _OTHERS["CAS"] if reports_success else op.choice(_ASSOCIATIVE | _OTHERS)
    old = np.zeros(wave.shape, dtype)
    for space, chosen, places in reach(op, wave, addresses, dtype.itemsize, wave.mask):
        old[chosen] = _apply(space, places, update, [wave.full(x)[chosen] for x in operands])
    op.write_predicate(old == operands[0] if reports_success else constant(True, bool))
    if op.results:
        op.write((old == operands[0]).astype(dtype) if reports_success else old)


def _apply(space: Space, places: Array, update: Update, operands: list[Array]) -> Array:
    """Gives the value that each thread found."""
    order = np.argsort(places, kind="stable")
    places, operands = places[order], [operand[order] for operand in operands]
    turn = np.arange(len(places)) - np.searchsorted(places, places)
    old = space.load(places, operands[0].dtype)
    if update in _ASSOCIATIVE.values():
        new = _scan(update, operands[0], turn)
        new = update(old, new)
        old = np.where(turn > 0, np.roll(new, 1), old)
    else:
        new = old.copy()
        by_turn = np.argsort(turn, kind="stable")
        for number, now in enumerate(np.split(by_turn, np.cumsum(np.bincount(turn))[:-1])):
            old[now] = new[now - 1] if number else old[now]
            new[now] = update(old[now], *[operand[now] for operand in operands])
    is_last = np.append(turn[1:] == 0, True)
    space.store(places[is_last], new[is_last])
    found = np.empty_like(old)
    found[order] = old
    return found


def _scan(combine: Update, values: Array, turn: Array) -> Array:
    """Each value combined with those of the earlier turns at its address, by doubling."""
    for step in range(int(turn.max()).bit_length()):
        values = np.where(turn >> step > 0, combine(np.roll(values, 1 << step), values), values)
    return values
