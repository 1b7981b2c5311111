"""Atomic operations. Threads that share an address take their turns in the order of their lanes."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sass121.emulator.checks.shadow import UPDATE
from sass121.emulator.machine.accesses import next_address, reach, touch_of
from sass121.emulator.meanings.floating import Unit, is_first
from sass121.emulator.memory import Array, Space
from sass121.emulator.operation import Operation, join_words, split_words
from sass121.emulator.wave import COLLECTIVE, Wave
from sass121.fp.formats import BFLOAT, DOUBLE, HALF, SINGLE, Format, Rounding
from sass121.fp.lanes import I32, I64, U32, U64, constant, maximum, minimum, where

Update = Callable[..., Any]  # from the old value and the operands to the new value

INTEGER_TYPES: dict[str, Any] = {"32": U32, "S32": I32, "64": U64, "S64": I64}
# With the bytes of the whole vector.
_FLOATS = {"F32": (SINGLE, 4), "F32x2": (SINGLE, 8), "F32x4": (SINGLE, 16), "F64": (DOUBLE, 8)}
_FLOATS |= {f"F16x{n}": (HALF, 2 * n) for n in (2, 4, 8)}
_FLOATS |= {f"BF16x{n}": (BFLOAT, 2 * n) for n in (2, 4, 8)}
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
INTEGER_UPDATES = _ASSOCIATIVE | _OTHERS


def float_update(operation: str, format: Format, flushes: bool) -> Update:
    """For a word of 16-bit values, on both of them."""
    add = Unit(format, Rounding.NEAREST, False, flushes, False).add

    def pick(a: Array, b: Array) -> Any:
        chosen = where(is_first(a, b, format, operation == "MIN"), a, b)
        return where(format.is_nan(a) & format.is_nan(b), format.nan, chosen)

    combine: Update = add if operation == "ADD" else pick
    if format.width == 16:
        return lambda a, b: combine(a & 0xFFFF, b & 0xFFFF) | combine(a >> 16, b >> 16) << 16
    if format == DOUBLE:  # a NaN passes through as it is, even a signalling one
        return lambda a, b: where(DOUBLE.is_nan(b), b, where(DOUBLE.is_nan(a), a, combine(a, b)))
    return combine


@COLLECTIVE.of("ATOM", "ATOMG", "ATOMS", "REDG")
def atomic(op: Operation, wave: Wave) -> None:
    addresses = next_address(op, wave)
    if op.flag("128"):
        return _swap_quads(op, wave, addresses)
    if floats := op.choice(_FLOATS, None):
        return _update_floats(op, wave, addresses, *floats)
    dtype = np.dtype(op.choice(INTEGER_TYPES, U32))
    operands = [op.bits(8 * dtype.itemsize).view(dtype) for _ in op.sources[:]]
    reports_success = op.flag("CAST") and op.one_of("SPIN")
    if op.flag("POPC") and op.one_of("INC"):
        update, operands = operator.add, [constant(1, dtype)]
    else:
        update = _OTHERS["CAS"] if reports_success else op.choice(INTEGER_UPDATES)
    old = np.zeros(wave.shape, dtype)
    for space, chosen, places in _reach(op, wave, addresses, dtype.itemsize):
        old[chosen] = apply_in_turn(space, places, update, [wave.full(x)[chosen] for x in operands])
    op.write_predicate(old == operands[0] if reports_success else constant(True, bool))
    if op.results:
        op.write((old == operands[0]).astype(dtype) if reports_success else old)


def _reach(
    op: Operation, wave: Wave, addresses: Array, size: int, passes_order: bool = True
) -> Iterator[tuple[Space, Array, Array]]:
    for space, chosen, places in reach(op, wave, addresses, size, wave.mask):
        if (touch := touch_of(op, space, chosen, places, size, UPDATE)) and wave.watch:
            wave.watch.update(touch, "EXCH" not in op.instruction.modifiers, passes_order)
        yield space, chosen, places


def _update_floats(op: Operation, wave: Wave, addresses: Array, format: Format, size: int) -> None:
    """A vector is atomic element by element."""
    op.ignore("RN")
    operation = op.one_of("ADD", "MIN", "MAX") if format.width == 16 else op.one_of("ADD")
    update, words = float_update(operation, format, op.flag("FTZ")), op.words(op.take(), size // 4)
    operands = [join_words(words)] if format == DOUBLE else words
    olds = [np.zeros(wave.shape, operand.dtype) for operand in operands]
    for space, chosen, places in _reach(op, wave, addresses, size, passes_order=size == 4):
        for number, (old, operand) in enumerate(zip(olds, operands, strict=True)):
            values = [wave.full(operand)[chosen]]
            old[chosen] = apply_in_turn(space, places + 4 * number, update, values)
    op.write_predicate(constant(True, bool))
    if op.results:
        op.write_words([word for old in olds for word in split_words(old)])


def _swap_quads(op: Operation, wave: Wave, addresses: Array) -> None:
    compares = op.one_of("EXCH", "CAS") == "CAS"
    quads = [np.stack([*map(wave.full, op.words(op.take(), 4))], axis=-1) for _ in op.sources[:]]
    old = np.zeros((wave.mask.size, 4), U32)
    for space, chosen, places in _reach(op, wave, addresses, 16):
        expected, new = quads[0][chosen], quads[-1][chosen]
        for number, (lane, place) in enumerate(zip(np.flatnonzero(chosen), places, strict=True)):
            old[lane] = space.load(words := place + np.arange(0, 16, 4), U32)
            if not compares or (old[lane] == expected[number]).all():
                space.store(words, new[number])
    op.write_predicate(constant(True, bool))
    op.write_words([word.reshape(wave.shape) for word in old.T])


def apply_in_turn(space: Space, places: Array, update: Update, operands: list[Array]) -> Array:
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
