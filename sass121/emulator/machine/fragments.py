"""Matrices whose elements are spread over the registers of a warp.

The layouts are those of the PTX manual: matrices are made of tiles of 8 rows, each tile in one
register, and the four consecutive threads of a quad share a row.
"""

import numpy as np

from sass121.emulator.memory import Array
from sass121.emulator.operation import Operation
from sass121.emulator.registers import Fault
from sass121.emulator.warps import WARP_SIZE
from sass121.emulator.wave import Wave
from sass121.fp.lanes import U8, U32

_QUAD = 4
_TF32_PATTERNS = (0b0100, 0b1110)  # the first of two values, and the second


def whole_warps(wave: Wave) -> Array:
    """Which warps take part. They must do so with all their threads."""
    is_whole = np.asarray(wave.mask.all(axis=1))
    partial = wave.mask & ~is_whole[:, None]
    if partial.any():
        raise Fault("it needs all 32 threads of the warp", int(partial.argmax()))
    return is_whole


def read_registers(op: Operation, wave: Wave, count: int, *suffixes: str) -> Array:
    """The next source, by warp, thread and register."""
    words = [wave.full(word) for word in op.words(op.take(*suffixes), count)]
    return np.stack(words, axis=-1)[whole_warps(wave)]


def write_registers(op: Operation, wave: Wave, registers: Array) -> None:
    words = registers.reshape(int(wave.mask.sum()), registers.shape[-1])
    op.write_words([wave.scatter(word) for word in words.T])


def bit_fields(words: Array, width: int) -> Array:
    """The last axis cut into fields of `width` bits, the lowest first."""
    if width >= 8:
        return np.ascontiguousarray(words).view(f"u{width // 8}")
    fields = bit_fields(words, 8)[..., None] >> np.arange(0, 8, width, dtype=U8) & (1 << width) - 1
    return np.asarray(fields.reshape(*words.shape[:-1], words.shape[-1] * 32 // width))


def read_factor(op: Operation, wave: Wave, rows: int, depth: int, width: int) -> Array:
    """The bits of A, or of B transposed, by warp, row and column. Tiles go down first."""
    down, across = rows // 8, depth * width // 128
    tiles = read_registers(op, wave, down * across, "ROW", "COL").reshape(-1, 8, 4, across, down)
    return bit_fields(tiles.transpose(0, 4, 1, 3, 2).reshape(-1, rows, 4 * across), width)


def read_accumulator(op: Operation, wave: Wave, rows: int, width: int) -> Array:
    """A thread holds two neighbours in each tile."""
    values = bit_fields(read_registers(op, wave, rows * width // 128), width)
    return values.reshape(-1, 8, 4, rows // 8, 2).transpose(0, 3, 1, 2, 4).reshape(-1, rows, 8)


def write_accumulator(op: Operation, wave: Wave, matrix: Array) -> None:
    down = matrix.shape[1] // 8
    pairs = matrix.reshape(-1, down, 8, 4, 2).transpose(0, 2, 3, 1, 4)
    words = np.ascontiguousarray(pairs.reshape(-1, WARP_SIZE, 2 * down)).view(U32)
    write_registers(op, wave, words)


def sparse_positions(wave: Wave, metadata: Array, selector: int, stored: int, width: int) -> Array:
    """Where along K each stored value of A stands, by warp and row.

    An index of two bits picks one of four pieces. A piece is one value, but half of a TF32 and two
    of 4 bits. The selector says which threads of each quad hold its rows' indices.
    """
    per_row = stored * width // min(max(width, 8), 16)
    threads = per_row // 8
    if (selector + 1) * threads > _QUAD:
        raise Fault(f"this shape takes a sparsity selector below {_QUAD // threads}")
    chosen = slice(selector * threads, (selector + 1) * threads)

    def by_row(fields: Array) -> Array:
        fields = fields.reshape(-1, 8, _QUAD, 16)[:, :, chosen]
        if width >= 16:  # each half of a register serves one row
            rows = fields.reshape(-1, 8, threads, 2, 8).transpose(0, 3, 1, 2, 4)
        else:  # threads serve the two rows in turn
            rows = fields.reshape(-1, 8, threads // 2, 2, 16).transpose(0, 3, 1, 2, 4)
        return rows.reshape(-1, 16, per_row)

    indices = by_row(bit_fields(metadata, 2)).astype(np.intp)
    first, second = indices[..., ::2], indices[..., 1::2]
    pattern = first | second << 2
    is_bad = ~np.isin(pattern, _TF32_PATTERNS) if width == 32 else first == second
    if is_bad.any():
        lane = by_row(np.flatnonzero(wave.mask).repeat(16))[..., ::2][is_bad][0]
        need = "0b0100 or 0b1110" if width == 32 else "two different indices"
        raise Fault(f"the sparsity metadata has {pattern[is_bad][0]:#06b}, not {need}", int(lane))
    pieces = np.arange(per_row) // 2 * 4 + indices
    if width == 4:
        return np.asarray(2 * pieces.repeat(2, axis=-1) + np.arange(stored) % 2)
    return np.asarray(pieces[..., ::2] // 2 if width == 32 else pieces)


def select_scales(of_a: Array, of_b: Array, selector: Array, count: int) -> tuple[Array, Array]:
    """The scales of A's rows and of B's columns, from one register of each, by warp and thread.

    From its lowest bit, a warp's selector holds A's byte (2 bits) and pair of threads (1), then
    B's byte (2) and thread (2).
    """
    byte_a, pair_a = selector & 3, selector >> 2 & 1
    byte_b, thread_b = selector >> 3 & 3, selector >> 5
    is_bad = (byte_a % count != 0) | (byte_b % count != 0) | (thread_b >= _QUAD)
    if is_bad.any():
        raise Fault(
            f"the scale selector is {int(selector[is_bad][0]):#x}: it has 7 bits, and this form"
            f" takes bytes that are multiples of {count}"
        )
    warps = np.arange(len(selector))

    def pick(register: Array, thread: Array, byte: Array) -> Array:
        words = register.reshape(-1, 8, _QUAD)[warps, :, thread] >> 8 * byte[:, None]
        return bit_fields(words[..., None], 8)[..., :count]

    rows = [pick(of_a, 2 * pair_a + lower, byte_a) for lower in (0, 1)]
    return np.concatenate(rows, axis=1), pick(of_b, thread_b, byte_b)
