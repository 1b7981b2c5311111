"""Matrix instructions, whose operands are spread over the threads of a warp.

The layouts are those that the PTX manual gives for `mma` and `ldmatrix`: matrices are made of
tiles of 8 rows, each tile in one register, with four consecutive threads to a row.
"""

import numpy as np

from sass121.emulator.machine.accesses import load_all, next_address, reach
from sass121.emulator.machine.warp import LANE
from sass121.emulator.meanings.floating import Unit
from sass121.emulator.meanings.packed import S32
from sass121.emulator.memory import Array
from sass121.emulator.operation import Operation
from sass121.emulator.registers import Fault
from sass121.emulator.warps import WARP_SIZE
from sass121.emulator.wave import COLLECTIVE, Wave, store_words
from sass121.errors import SassError
from sass121.fp import hmma
from sass121.fp.formats import BFLOAT, DOUBLE, HALF, SINGLE, TF32
from sass121.fp.lanes import I8, U8, U16, U32, U64, Lanes

_ROWS_AND_DEPTH = {"1684": (16, 4), "1688": (16, 8), "16816": (16, 16), "16832": (16, 32)}
_ROWS_AND_DEPTH["8816"] = (8, 16)
_BYTES: dict[str, type[np.generic]] = {"U8": U8, "S8": I8}
_TILE_COUNTS = {"2": 2, "4": 4}


def _whole_warps(wave: Wave) -> Array:
    """Which warps take part. They must do so with all their threads."""
    is_whole = np.asarray(wave.mask.all(axis=1))
    partial = wave.mask & ~is_whole[:, None]
    if partial.any():
        raise Fault("it needs all 32 threads of the warp", int(partial.argmax()))
    return is_whole


def _registers(op: Operation, wave: Wave, count: int, *suffixes: str) -> Array:
    """The next source, by warp, thread and register."""
    words = [wave.full(word) for word in op.words(op.take(*suffixes), count)]
    return np.stack(words, axis=-1)[_whole_warps(wave)]


def _write(op: Operation, wave: Wave, registers: Array) -> None:
    words = registers.reshape(int(wave.mask.sum()), registers.shape[-1])
    op.write_words([wave.scatter(word) for word in words.T])


def _factor(op: Operation, wave: Wave, rows: int, depth: int, dtype: type[np.generic]) -> Array:
    """A, or B transposed, by warp, row and column. Tiles go down first."""
    down, across = rows // 8, depth * np.dtype(dtype).itemsize // 16
    if not across:
        raise Fault("the emulator does not model this shape with this type")
    tiles = _registers(op, wave, down * across, "ROW", "COL").reshape(-1, 8, 4, across, down)
    return np.ascontiguousarray(tiles.transpose(0, 4, 1, 3, 2)).view(dtype).reshape(-1, rows, depth)


def _accumulator(op: Operation, wave: Wave, rows: int, dtype: type[np.generic]) -> Array:
    """A thread holds two neighbours in each tile."""
    registers = _registers(op, wave, rows * np.dtype(dtype).itemsize // 16)
    return (
        registers.view(dtype)
        .reshape(-1, 8, 4, rows // 8, 2)
        .transpose(0, 3, 1, 2, 4)
        .reshape(-1, rows, 8)
    )


def _write_accumulator(op: Operation, wave: Wave, matrix: Array) -> None:
    down = matrix.shape[1] // 8
    pairs = matrix.reshape(-1, down, 8, 4, 2).transpose(0, 2, 3, 1, 4)
    _write(op, wave, np.ascontiguousarray(pairs.reshape(-1, WARP_SIZE, 2 * down)).view(U32))


@COLLECTIVE.of("HMMA")
def float_product(op: Operation, wave: Wave) -> None:
    (rows, depth), total = op.choice(_ROWS_AND_DEPTH), op.choice({"F32": SINGLE, "F16": HALF})
    inputs = op.choice({"BF16": BFLOAT, "TF32": TF32}, HALF)
    dtype, spare = (U32, 32 - TF32.width) if inputs == TF32 else (U16, 0)
    a, b = (_factor(op, wave, n, depth, dtype) >> spare for n in (rows, 8))
    c = _accumulator(op, wave, rows, U16 if total == HALF else U32)
    try:
        d = hmma.dot(a[:, :, None], b[:, None], c, inputs, total)
    except SassError as error:  # a form that the model was not fitted for
        raise Fault(str(error)) from None
    _write_accumulator(op, wave, d.astype(c.dtype))
    op.fitted_unit = "HMMA"


@COLLECTIVE.of("IMMA")
def integer_product(op: Operation, wave: Wave) -> None:
    rows, depth = op.choice(_ROWS_AND_DEPTH)
    a, b = (_factor(op, wave, n, depth, op.choice(_BYTES)).astype(np.int64) for n in (rows, 8))
    d = S32.extend(_accumulator(op, wave, rows, U32)) + a @ b.transpose(0, 2, 1)
    _write_accumulator(op, wave, np.asarray(S32.saturate(d) if op.flag("SAT") else d).astype(U32))


@COLLECTIVE.of("DMMA")
def double_product(op: Operation, wave: Wave) -> None:
    """A chain of fused multiply-adds."""
    op.one_of("8x8x4")
    unit = Unit.of(op, DOUBLE)
    a, b = (_registers(op, wave, 2).view(U64).reshape(-1, 8, 4) for _ in range(2))
    d: Lanes = _accumulator(op, wave, 8, U64)
    for k in range(4):
        d = unit.fuse(a[:, :, None, k], b[:, None, :, k], d)
    _write_accumulator(op, wave, np.asarray(d))


def _transposed(tiles: Array) -> Array:
    """Of 8x8 tiles of 16-bit values, by warp, thread and tile."""
    count = tiles.shape[-1]
    halves = np.ascontiguousarray(tiles.transpose(0, 2, 1)).view(U16).reshape(-1, count, 8, 8)
    words = np.ascontiguousarray(halves.transpose(0, 1, 3, 2)).view(U32)
    return words.reshape(-1, count, WARP_SIZE).transpose(0, 2, 1)


def _tile_options(op: Operation) -> tuple[int, bool]:
    """How many tiles there are, and whether they are transposed."""
    op.one_of("16")
    return op.choice(_TILE_COUNTS, 1), op.one_of("M88", "MT88") == "MT88"


@COLLECTIVE.of("MOVM")
def transpose(op: Operation, wave: Wave) -> None:
    op.one_of("16")
    op.one_of("MT88")
    _write(op, wave, _transposed(_registers(op, wave, 1)))


@COLLECTIVE.of("LDSM")
def load_tiles(op: Operation, wave: Wave) -> None:
    """Each of the first threads gives the address of one row."""
    count, is_transposed = _tile_options(op)
    rows = load_all(op, wave, next_address(op, wave), 16, wave.mask & (8 * count > LANE))
    words = rows.transpose(1, 2, 0)[_whole_warps(wave), : 8 * count]
    tiles = words.reshape(-1, count, WARP_SIZE).transpose(0, 2, 1)
    _write(op, wave, _transposed(tiles) if is_transposed else tiles)


@COLLECTIVE.of("STSM")
def store_tiles(op: Operation, wave: Wave) -> None:
    (count, is_transposed), addresses = _tile_options(op), next_address(op, wave)
    tiles = _registers(op, wave, count)
    rows = (_transposed(tiles) if is_transposed else tiles).transpose(0, 2, 1).reshape(-1, 4)
    for space, _, places in reach(op, wave, addresses, 16, wave.mask & (8 * count > LANE)):
        store_words(space, places, 16, [*rows.T])
