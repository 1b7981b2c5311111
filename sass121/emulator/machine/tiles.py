"""Moving a matrix's tiles between shared memory and registers, and transposing them.

A row of a tile has 16 bytes, and each of the first threads gives the address of one row. The 8-bit
layouts are those of the PTX manual's figures and of CUTLASS's `copy_traits_sm100.hpp`.
"""

import numpy as np

from sass121.emulator.machine.accesses import load_all, next_address, reach, store_at
from sass121.emulator.machine.fragments import (
    bit_fields,
    read_registers,
    whole_warps,
    write_registers,
)
from sass121.emulator.machine.warp import LANE
from sass121.emulator.memory import Array, refuse_where
from sass121.emulator.operation import Operation
from sass121.emulator.warps import WARP_SIZE
from sass121.emulator.wave import COLLECTIVE, Wave
from sass121.fp.lanes import U8, U32

_ROW_BYTES = 16
_TILE_COUNTS = {"2": 2, "4": 4}
_WIDTHS = {"16": 16, "8": 8, "U6x16P32TO8": 6, "U4x16P64TO8": 4}
# The shapes that PTX has for each width of element.
_LOADED_SHAPES = {
    16: ("M88", "MT88"),
    8: ("MT1616",),
    6: ("M816", "MT1616"),
    4: ("M816", "MT1616"),
}
_STORED_SHAPES = {16: ("M88", "MT88"), 8: ("MT168",)}


def _transposed(rows: Array, height: int, width: int) -> Array:
    """Of tiles with `height` rows of `width`-bit values, given and returned as rows of 16 bytes."""
    tiles = bit_fields(rows, width).reshape(-1, height, 8 * _ROW_BYTES // width)
    return np.ascontiguousarray(tiles.transpose(0, 2, 1)).view(U32).reshape(rows.shape)


def _as_registers(rows: Array) -> Array:
    """Eight rows fill one register of each thread."""
    return rows.reshape(-1, rows.shape[1] // 8, WARP_SIZE).transpose(0, 2, 1)


def _as_rows(registers: Array) -> Array:
    return registers.transpose(0, 2, 1).reshape(-1, 8 * registers.shape[-1], 4)


def _load_rows(op: Operation, wave: Wave, count: int, width: int) -> Array:
    """By warp, row and word. Values of 4 or 6 bits move to the low bits of a byte each."""
    addresses, threads = wave.full(next_address(op, wave)), wave.mask & (count > LANE)

    def load(offset: int, size: int) -> Array:
        words = load_all(op, wave, addresses + offset, size, threads)
        return np.asarray(words.transpose(1, 2, 0)[whole_warps(wave), :count])

    if width >= 8:
        return load(0, _ROW_BYTES)
    given = addresses[threads]
    refuse_where(given % _ROW_BYTES != 0, np.flatnonzero(threads), given, _ROW_BYTES, "misaligned")
    # The padding after the values is not loaded, since nothing has to write it.
    packed = np.concatenate([load(offset, 4) for offset in range(0, 2 * width, 4)], axis=-1)
    bits = bit_fields(packed, 1).reshape(-1, count, _ROW_BYTES, width)
    return np.packbits(bits, axis=-1, bitorder="little")[..., 0].copy().view(U32)


@COLLECTIVE.of("MOVM")
def transpose(op: Operation, wave: Wave) -> None:
    op.one_of("16")
    op.one_of("MT88")
    rows = _as_rows(read_registers(op, wave, 1))
    write_registers(op, wave, _as_registers(_transposed(rows, 8, 16)))


@COLLECTIVE.of("LDSM")
def load_tiles(op: Operation, wave: Wave) -> None:
    width = op.choice(_WIDTHS)
    shape = op.one_of(*_LOADED_SHAPES[width])
    height = 16 if shape == "MT1616" else 8
    count = height * op.choice(_TILE_COUNTS, 1)
    if count > WARP_SIZE:
        raise op.refusal()
    wave.meet(wave.mask)
    rows = _load_rows(op, wave, count, width)
    wave.meet(wave.mask)
    if shape.startswith("MT"):
        rows = _transposed(rows, height, max(width, 8))
    write_registers(op, wave, _as_registers(rows))


@COLLECTIVE.of("STSM")
def store_tiles(op: Operation, wave: Wave) -> None:
    shape = op.one_of(*_STORED_SHAPES[op.choice(_WIDTHS)])
    count, addresses = op.choice(_TILE_COUNTS, 1), next_address(op, wave)
    rows = _as_rows(read_registers(op, wave, count))
    if shape == "MT88":
        rows = _transposed(rows, 8, 16)
    elif shape == "MT168":  # a register holds two neighbours of each of two rows, as C does
        values = np.ascontiguousarray(rows).view(U8).reshape(-1, 8, 4, 2, 2)
        rows = np.ascontiguousarray(values.transpose(0, 2, 4, 3, 1)).reshape(-1, 16).view(U32)
    threads = wave.mask & (8 * count > LANE)
    wave.meet(wave.mask)
    for space, chosen, places in reach(op, wave, addresses, _ROW_BYTES, threads):
        store_at(op, wave, space, chosen, places, _ROW_BYTES, [*rows.reshape(-1, 4).T])
    wave.meet(wave.mask)
