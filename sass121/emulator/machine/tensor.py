"""Matrix products, which the threads of a warp compute together."""

import numpy as np

from sass121.emulator.machine.fragments import (
    read_accumulator,
    read_factor,
    read_registers,
    select_scales,
    sparse_positions,
    write_accumulator,
)
from sass121.emulator.meanings.floating import Unit
from sass121.emulator.meanings.packed import S32
from sass121.emulator.operation import Operation, unmodelled
from sass121.emulator.wave import COLLECTIVE, Wave
from sass121.fp.formats import DOUBLE
from sass121.fp.lanes import I8, U8, U32, U64, Lanes
from sass121.fp.matrix import ACCUMULATORS, COLUMNS, NARROW_FORMATS, ROWS, Form, Tiles

_DEPTHS = {f"168{depth}": depth for depth in (4, 8, 16, 32, 64, 128)}
_BYTES: dict[str, type[np.generic]] = {"U8": U8, "S8": I8}


def _form(op: Operation) -> Form:
    unit, is_sparse = op.instruction.mnemonic, op.flag("SP")
    depth, accumulator = op.choice(_DEPTHS), op.one_of(*ACCUMULATORS)
    if unit == "HMMA":
        a = b = op.one_of("BF16", "TF32", default="F16")
    else:
        a, b = op.one_of(*NARROW_FORMATS), op.one_of(*NARROW_FORMATS)
    form = Form(unit, depth, a, b, accumulator, is_sparse=is_sparse)
    if op.flag("SF"):
        scales = 1 if unit == "QMMA" else 4 if op.flag("4X") else 2
        form = form._replace(scale=op.one_of("E8", "UE4M3"), scales=scales)
    if not form.is_modelled:
        raise unmodelled(f"{form.name}, which PTX does not have")
    return form


@COLLECTIVE.of("HMMA", "QMMA", "OMMA")
def float_product(op: Operation, wave: Wave) -> None:
    """After C come the sparsity metadata, A's and B's scales, and the selectors of both.

    A form with metadata and scales has the first two in one pair of registers.
    """
    form = _form(op)
    tiles = Tiles(
        read_factor(op, wave, ROWS, form.products, form.slot),
        read_factor(op, wave, COLUMNS, form.depth, form.slot),
        read_accumulator(op, wave, ROWS, ACCUMULATORS[form.accumulator].width),
    )
    if count := form.is_sparse + bool(form.scale):
        extras = read_registers(op, wave, count)
    if form.scale:
        of_b, selector = read_registers(op, wave, 1), read_registers(op, wave, 1)[:, 0, 0]
        scale_a, scale_b = select_scales(extras[..., -1], of_b, selector, form.scales)
        tiles = tiles._replace(scale_a=scale_a, scale_b=scale_b)
    if form.is_sparse:
        where = sparse_positions(wave, extras[..., :1], op.immediate(), form.products, form.slot)
        tiles = tiles._replace(positions=where)
    write_accumulator(op, wave, form.multiply(tiles).astype(tiles.c.dtype))
    op.fitted_unit = form.unit


@COLLECTIVE.of("IMMA")
def integer_product(op: Operation, wave: Wave) -> None:
    rows, depth = (8, 16) if op.flag("8816") else (ROWS, op.choice(_DEPTHS))
    stored = depth // 2 if op.flag("SP") else depth
    a = read_factor(op, wave, rows, stored, 8).view(op.choice(_BYTES)).astype(np.int64)
    b = read_factor(op, wave, COLUMNS, depth, 8).view(op.choice(_BYTES)).astype(np.int64)
    c = S32.extend(read_accumulator(op, wave, rows, 32))
    if stored < depth:
        where = sparse_positions(wave, read_registers(op, wave, 1), op.immediate(), stored, 8)
        a, values = np.zeros((len(a), rows, depth), np.int64), a
        np.put_along_axis(a, where, values, axis=-1)
    d = c + a @ b.transpose(0, 2, 1)
    write_accumulator(op, wave, np.asarray(S32.saturate(d) if op.flag("SAT") else d).astype(U32))


@COLLECTIVE.of("DMMA")
def double_product(op: Operation, wave: Wave) -> None:
    """A chain of fused multiply-adds."""
    op.one_of("8x8x4")
    unit = Unit.of(op, DOUBLE)
    a, b = (read_registers(op, wave, 2).view(U64).reshape(-1, 8, 4) for _ in range(2))
    d: Lanes = read_accumulator(op, wave, 8, 64)
    for k in range(4):
        d = unit.fuse(a[:, :, None, k], b[:, None, :, k], d)
    write_accumulator(op, wave, np.asarray(d))
