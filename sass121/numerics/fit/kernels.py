"""Running one MUFU or HMMA on the GPU, in kernels from our own assembler."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sass121.asm import assemble
from sass121.chip import Device, Kernel, load_assembled
from sass121.fp import mufu
from sass121.fp.formats import HALF, Format
from sass121.numerics.fit import hmma_probes
from sass121.numerics.fit.hmma_probes import COLUMNS, ROWS, Form, Tiles

_WARP = 32
_BLOCK = 256

# Neither kernel checks its index: every batch of probes fills whole blocks.
_MUFU = """
.kernel probe
.param ptr operands, results
.reg thread, x
.reg.64 address
    global_index thread
    element address, operands, thread, 4
    LDG.E x, global[address]
    MUFU.{form} x, x
    element address, results, thread, 4
    STG.E global[address], x
    EXIT
"""
_HMMA = """
.kernel probe
.param ptr operands, results
.reg thread
.reg.64 address
.reg.128 a, b, c
    global_index thread
    element address, operands, thread, 48
    LDG.E.128 a, global[address]
    LDG.E.128 b, global[address + 16]
    LDG.E.128 c, global[address + 32]
    HMMA.{form} {c}, {a}, {b}, {c}
    element address, results, thread, 16
    STG.E.128 global[address], c
    EXIT
"""


def sources() -> Iterator[str]:
    """Every kernel that a measurement launches."""
    yield from (_MUFU.format(form=form) for form in mufu.FORMS)
    yield from map(_hmma_source, hmma_probes.FORMS)


def _hmma_source(form: Form) -> str:
    a, b = ("a", "b.lo") if form.depth * form.stored.width == 256 else ("a.lo", "b[0]")
    return _HMMA.format(form=form.name, a=a, b=b, c="c.lo" if form.accumulator == HALF else "c")


class Chip:
    """The two units of a GPU, as functions of bit patterns."""

    def __init__(self, device: Device) -> None:
        self.name, self.arch = device.name, device.arch
        self._device = device
        self._kernels: dict[str, Kernel] = {}

    def mufu(self, form: str, inputs: NDArray[np.uint32]) -> NDArray[np.uint32]:
        return self._run(_MUFU.format(form=form), inputs, len(inputs), 1)

    def hmma(self, form: Form, tiles: Tiles) -> NDArray[np.uint32]:
        operands = np.zeros((len(tiles.c), _WARP, 3, 4), np.uint32)
        a, b = (_factor_registers(factor, form.stored) for factor in (tiles.a, tiles.b))
        # Lane 4g + q holds columns 2q and 2q + 1 of rows g and g + 8 of C and of the result.
        places = np.arange(ROWS * COLUMNS).reshape(2, 8, 4, 2).transpose(1, 2, 0, 3).ravel()
        c = _words(tiles.c.reshape(-1, ROWS * COLUMNS)[:, places], form.accumulator)
        for slot, words in enumerate((a, b, c.reshape(len(c), _WARP, -1))):
            operands[:, :, slot, : words.shape[-1]] = words
        out = self._run(_hmma_source(form), operands, len(operands) * _WARP, 4)
        values = out.view(f"<u{form.accumulator.width // 8}").reshape(len(c), _WARP, -1)[..., :4]
        results = values.reshape(len(c), -1)[:, np.argsort(places)]
        return results.reshape(tiles.c.shape).astype(np.uint32)

    def _run(
        self, source: str, operands: NDArray[np.uint32], threads: int, words_each: int
    ) -> NDArray[np.uint32]:
        device = self._device
        if source not in self._kernels:
            self._kernels[source] = load_assembled(device, assemble(source, self.arch)).kernel()
        with device.upload(operands) as given, device.allocate(4 * threads * words_each) as out:
            self._kernels[source].launch(threads // _BLOCK, _BLOCK, given, out)
            return out.read(np.uint32)


def _words(values: NDArray[Any], fmt: Format) -> NDArray[np.uint32]:
    return np.ascontiguousarray(values, f"<u{fmt.width // 8}").view("<u4")


def _factor_registers(factor: NDArray[Any], fmt: Format) -> NDArray[np.uint32]:
    """A or B as [tile, lane, register]. Lane 4g + q holds words q and q + 4 of rows g and g + 8."""
    count, rows = factor.shape[:2]
    words = _words(factor, fmt).reshape(count, rows // 8, 8, -1, 4)
    return words.transpose(0, 2, 4, 3, 1).reshape(count, _WARP, -1)
