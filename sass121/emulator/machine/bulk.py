"""Bulk and tensor copies. A warp starts each once, from its uniform registers."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sass121.codec.instruction import Operand
from sass121.emulator.boxes import box_layout, fill_value, rounded
from sass121.emulator.checks.races import Memory, Touch
from sass121.emulator.checks.shadow import READ, UPDATE, WRITE, Access
from sass121.emulator.copies import Transfer
from sass121.emulator.machine.atomics import INTEGER_UPDATES, Update, float_update
from sass121.emulator.machine.mbarrier import find_mbarriers, release_to
from sass121.emulator.memory import RANK_SHIFT, Array, GlobalMemory, with_rank
from sass121.emulator.operation import Operation, unmodelled
from sass121.emulator.registers import Fault
from sass121.emulator.tensor_map import MAP_BYTES, UNIT, Tiling
from sass121.emulator.warps import leaders_of
from sass121.emulator.wave import COLLECTIVE, Wave
from sass121.fp.formats import BFLOAT, DOUBLE, HALF, SINGLE

_RANKS = {f"{rank}D": rank for rank in range(1, 6)}
_HINTS = ("LTC64B", "LTC128B", "LTC256B", "STRONG", "SM", "GPU", "SYS", "RN")
_OPERATIONS = ("ADD", "MIN", "MAX", "INC", "DEC", "AND", "OR", "XOR")
_INTEGERS = {"u32": "u4", "s32": "i4", "u64": "u8", "s64": "i8"}
_FLOATS = {"f16": HALF, "bf16": BFLOAT, "f32": SINGLE, "f32.ftz": SINGLE, "f64": DOUBLE}
_MAP_ALIGNMENT, _BOX_ALIGNMENT = 64, 128


class Reduction(NamedTuple):
    update: Update
    dtype: Any

    @classmethod
    def of(cls, operation: str, type: str) -> "Reduction":
        if type in _INTEGERS:
            return cls(INTEGER_UPDATES[operation], _INTEGERS[type])
        format = _FLOATS.get(type)
        if not format or operation not in _OPERATIONS[: 3 if format.width == 16 else 1]:
            raise unmodelled(f"the reduction {operation} of {type}")
        return cls(float_update(operation, format, type == "f32.ftz"), f"u{format.width // 8}")

    def apply(self, old: Array, new: Array) -> Array:
        """On rows of bytes."""
        size = np.dtype(self.dtype).itemsize
        operands = (
            x.view(self.dtype).astype("u4" if size == 2 else self.dtype) for x in (old, new)
        )
        return np.asarray(self.update(*operands)).astype(self.dtype).view(np.uint8)


class Copier:
    """Gathers the copies of one instruction. `lane` is the thread that stands for the next warp."""

    def __init__(self, op: Operation, wave: Wave, lane: int = 0) -> None:
        self._op, self._wave, self.lane = op, wave, lane
        self._sent: list[Transfer] = []
        self._delivered: list[tuple[int, Transfer]] = []  # with the address of the mbarrier
        self._maps: list[Touch] = []

    def start(self) -> None:
        wave = self._wave
        if wave.watch and self._maps:
            lanes, places = (
                np.concatenate(x) for x in zip(*(t[2:4] for t in self._maps), strict=True)
            )
            wave.watch.races.check(self._maps[0]._replace(lanes=lanes, places=places))
        wave.copies.start_bulk(self._sent)
        if self._delivered:
            addresses, transfers = zip(*self._delivered, strict=True)
            lanes = np.array([transfer.lane for transfer in transfers])
            places = find_mbarriers(self._op, wave, lanes, np.array(addresses))
            release_to(wave, lanes, places)
            wave.mbarriers.start(list(zip(places.tolist(), transfers, strict=True)))

    def linear(self, memory: Memory, address: int, size: int, access: Access) -> Touch:
        if size % UNIT or size > self._wave.grid.allocated_shared:
            problem = "is no multiple of 16" if size % UNIT else "exceeds the block's shared memory"
            raise Fault(f"the copy's size of {size} bytes {problem}", self.lane)
        return self._touch(
            memory, np.arange(0, size, UNIT, dtype=np.uint64) + address, UNIT, access
        )

    def fetch(self, target: int, source: Touch, mbarrier: int, ranks: int | None = None) -> None:
        """Into shared memory. `ranks` is a mask of the blocks that each get a copy."""
        offsets = np.arange(len(source.places)) * UNIT
        self._deliver(source, _read(source), target + offsets, mbarrier, ranks)

    def fetch_box(
        self, target: int, map: int, corner: Sequence[int], mbarrier: int, ranks: int | None = None
    ) -> None:
        tiling = self._tiling(map, corner, target)
        layout = box_layout(tiling, corner, target, self.lane)
        source = self._touch(self._wave.grid.memory, layout.sources, layout.size, READ)
        rows = np.tile(fill_value(tiling, layout.size), (len(layout.is_inside), 1))
        rows[layout.is_inside] = rounded(tiling, _read(source))
        self._deliver(source, rows, layout.shared, mbarrier, ranks)

    def send(self, target: Touch, source: Touch, reduction: Reduction | None) -> None:
        """From shared to global memory, as part of the warp's open group."""
        land = partial(_write, target, _read(source), reduction)
        self._sent.append(Transfer(self.lane, land, [source, target], 0))

    def send_box(self, source: int, map: int, corner: Sequence[int], operation: str | None) -> None:
        tiling, wave = self._tiling(map, corner, source), self._wave
        if tiling.element.is_padded:
            raise unmodelled("a store of padded values")
        if min(corner) < 0:
            raise Fault(f"a stored box may not start before its tensor, at {corner}", self.lane)
        layout = box_layout(tiling, corner, source, self.lane, is_store=True)
        self.send(
            self._touch(
                wave.grid.memory, layout.sources, layout.size, UPDATE if operation else WRITE
            ),
            self._touch(wave.shared, layout.shared[layout.is_inside], layout.size, READ),
            Reduction.of(operation, tiling.type) if operation else None,
        )

    def combine(self, target: int, source: Touch, mbarrier: int, reduction: Reduction) -> None:
        offsets = np.arange(len(source.places)) * UNIT
        self._deliver(source, _read(source), target + offsets, mbarrier, None, reduction)

    def answer(self, target: int, mbarrier: int, ranks: int | None) -> None:
        """Sixteen bytes of zeros."""
        nothing = self.linear(self._wave.grid.memory, 0, 0, READ)
        self._deliver(nothing, np.zeros((1, UNIT), np.uint8), np.array([target]), mbarrier, ranks)

    def _deliver(
        self,
        source: Touch,
        rows: Array,
        addresses: Array,
        mbarrier: int,
        ranks: int | None,
        reduction: Reduction | None = None,
    ) -> None:
        wave = self._wave
        if ranks is not None and ranks >> wave.geometry.ranks:
            raise Fault(f"the mask {ranks:#x} names blocks outside the cluster", self.lane)
        if ranks is None and ((addresses[:1] ^ mbarrier) >> RANK_SHIFT).any():
            raise Fault("the copy's mbarrier is not in the block that it writes to", self.lane)
        for rank in [mbarrier >> RANK_SHIFT] if ranks is None else _set_bits(ranks):
            access = UPDATE if reduction else WRITE
            target = self._touch(wave.shared, with_rank(addresses, rank), rows.shape[1], access)
            land = partial(_write, target, rows, reduction)
            transfer = Transfer(self.lane, land, [target, source], rows.size)
            self._delivered.append((with_rank(mbarrier, rank), transfer))

    def _tiling(self, map: int, corner: Sequence[int], shared: int) -> Tiling:
        if map % _MAP_ALIGNMENT or shared % _BOX_ALIGNMENT:
            what = (
                "the tensor map needs 64"
                if map % _MAP_ALIGNMENT
                else "the box in shared memory needs 128"
            )
            raise Fault(f"misaligned: {what}-byte alignment", self.lane)
        touch = self.linear(self._wave.grid.memory, map, MAP_BYTES, READ)
        self._maps.append(touch)
        tiling = Tiling.from_bytes(_read(touch).tobytes())
        if problem := tiling.problem():
            raise Fault(f"the tensor map is not valid: {problem}", self.lane)
        if len(corner) != len(tiling.shape):
            reason = f"it has {len(corner)} coordinates, and its tensor {len(tiling.shape)} axes"
            raise Fault(reason, self.lane)
        if tiling.element.shared_bytes(math.prod(tiling.counts)) > self._wave.grid.allocated_shared:
            raise Fault("the tensor map's box exceeds the block's shared memory", self.lane)
        return tiling

    def _touch(self, memory: Memory, addresses: Array, size: int, access: Access) -> Touch:
        lanes = np.full(len(addresses), self.lane)
        if isinstance(memory, GlobalMemory):
            places = memory.locate(lanes, addresses, size)
            if access.writes:
                memory.refuse_read_only(lanes, places)
        else:
            places = (memory.locate if access.writes else memory.locate_own)(lanes, addresses, size)
        return Touch(self._op.instruction, memory, lanes, places, size, access)


def _set_bits(mask: int) -> list[int]:
    return [n for n in range(mask.bit_length()) if mask >> n & 1]


def _read(touch: Touch) -> Array:
    return touch.memory.rows(touch.size).take(touch.places // touch.size, axis=0)


def _write(touch: Touch, rows: Array, reduction: Reduction | None) -> None:
    old = _read(touch)
    new = reduction.apply(old, rows) if reduction else rows
    touch.memory.changes += bool((old != new).any())
    touch.memory.rows(touch.size)[touch.places // touch.size] = new


def _warps(op: Operation, wave: Wave) -> Iterator[tuple[Copier, list[list[int]]]]:
    """For each warp that takes part, the words of each operand. A cache policy is left out."""

    def words(operand: Operand) -> Array:
        parts = [word for register in operand.registers for word in wave.words(register)]
        return np.stack([wave.full(word)[leaders] for word in parts], axis=1)

    op.ignore(*_HINTS)
    leaders = leaders_of(wave.mask)
    operands = [words(operand).tolist() for operand in op.sources if operand.name != "desc"]
    op.sources.clear()
    op.check_used()
    wave.meet(wave.mask)
    copier = Copier(op, wave)
    for copier.lane, *values in zip(np.flatnonzero(leaders).tolist(), *operands, strict=True):
        wave.check_time(copier.lane)
        yield copier, values
    copier.start()


def _pair(words: Sequence[int]) -> int:
    return sum(word << 32 * n for n, word in enumerate(words[:2]))


def signed(words: Sequence[int]) -> list[int]:
    return [(word + 2**31) % 2**32 - 2**31 for word in words]


@COLLECTIVE.of("UBLKCP", "UBLKRED")
def copy_bytes(op: Operation, wave: Wave) -> None:
    """A target in shared memory is followed by its mbarrier. The size is in units of 16 bytes."""
    spaces: dict[str, Memory] = {"G": wave.grid.memory, "S": wave.shared}
    to, origin, is_multicast = op.choice(spaces), op.choice(spaces), op.flag("MULTICAST")
    reduction = None
    if op.instruction.mnemonic == "UBLKRED":
        type = op.one_of("S32", "U64", "S64", "F16", "BF16", "F32", "F64", default="U32").lower()
        reduction = Reduction.of(op.one_of(*_OPERATIONS), type + ".ftz" * op.flag("FTZ"))
    if to is wave.grid.memory and (origin is to or is_multicast):
        raise op.refusal()
    for copier, (target, source, (count,)) in _warps(op, wave):
        size = (count & 0xFFFF) * UNIT
        read = copier.linear(origin, _pair(source), size, READ)
        if to is wave.grid.memory:
            written = copier.linear(to, _pair(target), size, UPDATE if reduction else WRITE)
            copier.send(written, read, reduction)
        elif reduction:
            copier.combine(target[0], read, target[1], reduction)
        else:
            copier.fetch(target[0], read, target[1], count >> 16 if is_multicast else None)


@COLLECTIVE.of("UTMALDG")
def load_box(op: Operation, wave: Wave) -> None:
    op.choice(_RANKS)
    is_multicast = op.flag("MULTICAST")
    for copier, ((target, mbarrier, *corner), map, *more) in _warps(op, wave):
        ranks = more[0][0] >> 16 if is_multicast else None
        copier.fetch_box(target, _pair(map), signed(corner), mbarrier, ranks)


@COLLECTIVE.of("UTMASTG", "UTMAREDG")
def store_box(op: Operation, wave: Wave) -> None:
    op.choice(_RANKS)
    operation = op.one_of(*_OPERATIONS, default="")
    for copier, ((source, *corner), map) in _warps(op, wave):
        copier.send_box(source, _pair(map), signed(corner), operation)


@COLLECTIVE.of("UGETNEXTWORKID")
def ask_for_work(op: Operation, wave: Wave) -> None:
    """The request to take over a cluster that has not started always fails, as it may."""
    is_broadcast = op.one_of("SELFCAST", "BROADCAST") == "BROADCAST"
    for copier, ((target, *_), (mbarrier,)) in _warps(op, wave):
        copier.answer(target, mbarrier, (1 << wave.geometry.ranks) - 1 if is_broadcast else None)


@COLLECTIVE.of("UTMACMDFLUSH")
def close_group(op: Operation, wave: Wave) -> None:
    control = op.instruction.control
    wave.copies.close_bulk_group(wave.mask, control.read_scoreboard, control.write_scoreboard)


@COLLECTIVE.of("UBLKPF", "UTMAPF", "UTMACCTL")
def prefetch(op: Operation, wave: Wave) -> None:
    """These only fill or clear caches, which the emulator does not have."""
    op.ignore("L2", "IV", "IVALL", "PF", *_RANKS)
    op.sources.clear()
