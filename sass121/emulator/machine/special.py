"""Special registers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sass121.emulator.grid import MULTIPROCESSORS
from sass121.emulator.machine.warp import LANE
from sass121.emulator.memory import SHARED_WINDOW
from sass121.emulator.operation import Operation, unmodelled
from sass121.emulator.warps import WARP_SIZE
from sass121.emulator.wave import COLLECTIVE, Wave
from sass121.fp.lanes import U32, U64

_OWN_BIT = 1 << LANE.astype(U64)


def _thread(axis: int, wave: Wave) -> Any:
    return wave.geometry.thread_coordinate(wave.lanes, axis)


def _block(axis: int, wave: Wave) -> Any:
    return wave.geometry.block_coordinate(wave.blocks[0] + wave.block_index, axis)


def _multiprocessor(wave: Wave) -> Any:
    return (wave.blocks[0] + wave.block_index) % MULTIPROCESSORS


def _warp(wave: Wave) -> Any:
    return wave.lanes[:, :1] % wave.geometry.block_lanes // WARP_SIZE


_READERS: dict[str, Callable[[Wave], Any]] = {
    **{f"SR_TID.{name}": partial(_thread, axis) for axis, name in enumerate("XYZ")},
    **{f"SR_CTAID.{name}": partial(_block, axis) for axis, name in enumerate("XYZ")},
    "SRZ": lambda _: 0,
    "SR_LANEID": lambda _: LANE,
    "SR_EQMASK": lambda _: _OWN_BIT,
    "SR_LTMASK": lambda _: _OWN_BIT - 1,
    "SR_LEMASK": lambda _: 2 * _OWN_BIT - 1,
    "SR_GTMASK": lambda _: ~(2 * _OWN_BIT - 1),
    "SR_GEMASK": lambda _: ~(_OWN_BIT - 1),
    "SR_SWINHI": lambda _: SHARED_WINDOW,
    "SR_LMEMHIOFF": lambda wave: wave.grid.local_addresses.start,  # the limit of the stack
    "SR_SMEMSZ": lambda wave: wave.grid.allocated_shared,
    "SR_CgaCtaId": lambda wave: wave.block_index % wave.geometry.ranks,
    # One placement that the chip could choose.
    "SR_VIRTUALSMID": _multiprocessor,
    "SR_VIRTID": lambda wave: LANE | _warp(wave) << 8,
    "SR_VIRTCFG": lambda wave: WARP_SIZE | wave.grid.target.multiprocessor.warps << 8,
    # Code for sm_121 uses it only to choose between copies of values in constant bank 0.
    "SR_CgaSize": lambda _: 0,
    # The clock adds up stall counts, and so says nothing about the chip's timing.
    "SR_CLOCKLO": lambda wave: wave.cycles,
    "SR_CLOCKHI": lambda wave: wave.cycles >> 32,
    "SR_GLOBALTIMERLO": lambda wave: wave.cycles,
    "SR_GLOBALTIMERHI": lambda wave: wave.cycles >> 32,
}


@COLLECTIVE.of("S2R", "S2UR", "CS2R", "CS2UR")
def read_special(op: Operation, wave: Wave) -> None:
    name = op.sources.pop(0).name
    if name not in _READERS:
        raise unmodelled(f"the special register {name}")
    is_wide = op.instruction.mnemonic in ("CS2R", "CS2UR") and not op.flag("32")
    op.write(np.atleast_1d(_READERS[name](wave)).astype(U64 if is_wide else U32))
