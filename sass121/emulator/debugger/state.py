"""The machine as one thread sees it, at a breakpoint or a fault."""

import copy
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from sass121.emulator.debugger.expressions import Scope, as_type, dtype_of, parse
from sass121.emulator.geometry import Geometry
from sass121.emulator.memory import LOCAL_WINDOW, SHARED_WINDOW, Array, Space
from sass121.emulator.registers import PREDICATE_FILES, Fault, Name
from sass121.emulator.warps import EXITED
from sass121.emulator.wave import Wave
from sass121.errors import SassError

Position = int | Sequence[int]

_REQUEST = re.compile(r"(.*?)(?::(\w+)(?::(\d{1,6}))?)?", re.DOTALL)
_MEMORY = re.compile(r"\s*(global|shared|local)\[(.*)\]\s*")
_FILES = ("R", "P", "UR", "UP")


def find_lane(geometry: Geometry, thread: Position, block: Position) -> int:
    """In the whole grid."""
    given = [tuple(p) if isinstance(p, Sequence) else (p,) for p in (thread, block)]
    own, home = ((*position, 0, 0, 0)[:3] for position in given)
    lane = geometry.lane_at(own, home) if max(map(len, given)) <= 3 else None  # type: ignore[arg-type]
    if lane is None:
        raise SassError(f"the launch has no thread {given[0]} of block {given[1]}")
    return lane


class State:
    """Before the instruction at `address`. It follows the running machine: `copy` keeps it."""

    def __init__(self, wave: Wave, address: int, lane: int) -> None:
        self._wave, self._lane, self._image = wave, lane, wave.grid.image
        self.address, self.line = address, self._image.source.lines.get(address)
        self.thread, self.block = wave.geometry.position(wave.first_lane + lane)

    def __str__(self) -> str:
        return (
            f"{self._image.describe(self.address)}, in thread {self.thread} of block {self.block}"
        )

    def __getitem__(self, request: str) -> Any:
        """`WHAT[:TYPE[:COUNT]]`, as in `acc:f32` or `shared[p + 4]:f16:8`: a number or an array."""
        match = _REQUEST.fullmatch(request.strip())
        assert match
        what, type, count = match[1], match[2], match[3] and int(match[3])
        scope, place = (
            Scope(self._wave, self.address),
            np.unravel_index(self._lane, self._wave.shape),
        )
        if memory := _MEMORY.fullmatch(what):
            address = scope.value(parse(memory[2]))[place]
            if address.dtype.kind != "i":
                raise SassError(f"`{memory[2]}` is no address")
            values = self.memory(memory[1], int(address), type or "u32", count or 1)
        elif (span := scope.span(parse(what))) and span.file in PREDICATE_FILES:
            return bool(scope.value(parse(what))[place])
        elif (data := scope.stored(parse(what), _bytes(type, count or 1))) is not None:
            size = data.shape[-1]
            type = type or f"u{8 * size if size in (1, 2, 8) else 8 if size % 4 else 32}"
            whole = size - size % dtype_of(type).itemsize
            values = as_type(data[place][:whole], type)[: count or None]
        else:
            return scope.value(parse(f"{type}({what})" if type else what))[place].item()
        return values if len(values) > 1 else values[0].item()

    def show(self, request: str) -> str:
        """In hex where no type is asked for."""
        values = np.atleast_1d(self[request]).tolist()
        is_hex = ":" not in request and type(values[0]) is int
        spelled = [f"{value:#x}" if is_hex else _spell(value, request) for value in values]
        return f"{request} = {' '.join(spelled)}"

    def memory(self, space: str, address: int, type: str = "u32", count: int = 1) -> Array:
        """`space` is `shared`, `local`, or `global`, which takes any generic address."""
        wave = self._wave
        if space == "global" and (
            name := {SHARED_WINDOW: "shared", LOCAL_WINDOW: "local"}.get(address >> 32)
        ):
            space, address = name, address % 2**32
        spaces: dict[str, Space] = {
            "global": wave.grid.memory,
            "shared": wave.shared,
            "local": wave.local,
        }
        addresses = np.arange(_bytes(type, count), dtype=np.uint64) + address % 2**64
        locate = (
            wave.shared.locate_own
            if space == "shared" and not address >> 24
            else spaces[space].locate
        )
        try:
            places = locate(np.full(len(addresses), self._lane), addresses, 1)
        except Fault as fault:
            raise SassError(str(fault)) from None
        return as_type(spaces[space].data[places], type)[:count]

    def registers(self) -> dict[str, int | bool]:
        """All that the thread has written, with the source's names beside their own."""
        wave = self._wave
        names = sorted(
            (n for n in wave.values if n[0] in _FILES), key=lambda n: (_FILES.index(n[0]), n)
        )
        written = [
            n for n in names if not wave.watch or wave.watch.unwritten.written(n).flat[self._lane]
        ]
        return {self._image.source.spell(name, self.address): self.raw(name) for name in written}

    def raw(self, name: Name) -> Any:
        return self._wave.full(self._wave.read(name)).flat[self._lane].item()

    def of(self, thread: Position, block: Position | None = None) -> "State":
        """Another thread's view, by default in the same block."""
        wave = self._wave
        lane = (
            find_lane(wave.geometry, thread, self.block if block is None else block)
            - wave.first_lane
        )
        if not 0 <= lane < wave.mask.size:
            raise SassError(f"block {block} is not running: blocks run in waves")
        if wave.warps.state.flat[lane] == EXITED:
            raise SassError(f"thread {thread} has exited")
        return State(wave, self.address, lane)

    def copy(self) -> "State":
        wave = copy.copy(self._wave)
        wave.values, wave.grid, wave.watch = dict(wave.values), copy.copy(wave.grid), None
        wave.shared, wave.local = copy.deepcopy((wave.shared, wave.local))
        wave.warps = copy.copy(wave.warps)
        wave.warps.state = wave.warps.state.copy()
        wave.grid.memory = copy.deepcopy(wave.grid.memory)
        return State(wave, self.address, self._lane)


def _bytes(type: str | None, count: int) -> int:
    if type == "e2m1":
        return -(-count // 2)
    return count * dtype_of(type).itemsize if type else 0


def _spell(value: object, request: str) -> str:
    """A float32 gets the fewest digits that name it."""
    return str(np.float32(value) if isinstance(value, float) and ":f32" in request else value)
