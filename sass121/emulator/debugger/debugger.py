"""Follows one thread, and stops at labels, lines and conditions."""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from sass121.bits import WORD_BYTES
from sass121.codec import Instruction
from sass121.emulator.debugger.expressions import OutOfScopeError, Scope, kept_as, parse
from sass121.emulator.debugger.state import Position, State, find_lane
from sass121.emulator.linking import Image
from sass121.emulator.memory import Array
from sass121.emulator.operation import Operation
from sass121.emulator.registers import Name
from sass121.emulator.wave import Wave
from sass121.errors import SassError

_LINE = re.compile(r"(?:(.+):)?([0-9]{1,9})")
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{1,16}")
_CONDITION = re.compile(r"(?:^|\s)if(?=[\s(])")


@dataclass
class _Break:
    addresses: set[int] | None  # None for every instruction
    condition: ast.expr | None
    held: Array | bool = False  # where a condition with no place was last true


class Debugger:
    """Pass it to `run`. A break is `PLACE`, `PLACE if CONDITION` or `if CONDITION`.

    A place is a label, a line, `FILE:LINE` or a code address. A condition with no place stops
    where it becomes true. With a `thread` or a `block`, only that thread stops. `on_stop` gets each
    stop's state, and by default `stops` collects copies of them. `trace` gets a line for each
    instruction of the thread.
    """

    def __init__(
        self,
        breaks: Iterable[str | int] = (),
        on_stop: Callable[[State], object] | None = None,
        trace: Callable[[str], object] | None = None,
        thread: Position | None = None,
        block: Position | None = None,
    ) -> None:
        self.stops: list[State] = []
        self.on_stop = on_stop or (lambda state: self.stops.append(state.copy()))
        self._texts = [breaks] if isinstance(breaks, str) else [str(text) for text in breaks]
        self._trace, self._position = trace, (thread or 0, block or 0)
        self._is_chosen = thread is not None or block is not None
        self._breaks: list[_Break] = []
        self._wave: Wave
        self._lane = -1  # the chosen thread's, in the wave
        self._stopped_lane, self._is_stepping = -1, False

    def step(self) -> None:
        """From `on_stop`: stop again at this thread's next instruction."""
        self._is_stepping = True

    def add_break(self, text: str) -> None:
        """From `on_stop`."""
        self._breaks.append(self._parse(text))
        self._texts.append(text)

    def attach(self, wave: Wave) -> None:
        self._wave, self._is_stepping = wave, False
        self._lane = find_lane(wave.geometry, *self._position) - wave.first_lane
        lines = set(wave.grid.image.source.lines.values())
        self._place_width = len("0000  ") + max((len(str(line)) for line in lines), default=0)
        self._breaks = [self._parse(text) for text in self._texts]

    def before(self, instruction: Instruction) -> None:
        wave, stopping = self._wave, np.zeros(self._wave.shape, bool)
        for each in self._breaks:
            if each.addresses is None or instruction.address in each.addresses:
                stopping |= self._holds(each, instruction.address)
        if self._is_chosen:
            stopping &= wave.lanes == self._lane
        if self._is_stepping and wave.running.flat[self._stopped_lane]:
            self._is_stepping = False
        elif stopping.any() and not self._is_stepping:
            self._stopped_lane = int(stopping.argmax())
        else:
            return
        self.on_stop(State(wave, instruction.address, self._stopped_lane))

    def after(self, op: Operation) -> None:
        wave, source = self._wave, self._wave.grid.image.source
        for register, value in op.writes:
            if named := source.owner(register, op.instruction.address, is_written=True):
                wave.write((kept_as(named.name), register[1] - named.number), value, wave.mask)
        if self._trace and 0 <= self._lane < wave.running.size and wave.running.flat[self._lane]:
            self._trace(self._describe(op))

    def _describe(self, op: Operation) -> str:
        """The line has what the instruction wrote or, if it writes no register, what it read."""
        instruction, source = op.instruction, self._wave.grid.image.source
        state, names = State(self._wave, instruction.address, self._lane), [n for n, _ in op.writes]
        values = [
            f"{source.spell(name, instruction.address, bool(names))} = {_spell(state.raw(name))}"
            for name in dict.fromkeys(names or _read_by(instruction))
        ]
        effect = ", ".join(values) if self._wave.mask.flat[self._lane] else "skipped"
        place = f"{instruction.address:04x}  {state.line or ''}"
        return f"{place:<{self._place_width}}  {instruction.text:<44}  {effect}".rstrip()

    def _holds(self, each: _Break, address: int) -> Array:
        running = self._wave.running
        if each.condition is None:
            return running
        try:
            holds: Array = running & (Scope(self._wave, address).value(each.condition) != 0)
        except OutOfScopeError:
            if each.addresses is not None:
                raise
            return np.zeros_like(running)
        if each.addresses is not None:
            return holds
        holds &= Scope(self._wave, address).is_written(each.condition)
        became, each.held = holds & ~np.asarray(each.held), np.where(running, holds, each.held)
        return np.asarray(became)

    def _parse(self, text: str) -> _Break:
        place, *rest = (part.strip() for part in _CONDITION.split(text, maxsplit=1))
        image = self._wave.grid.image
        if not rest and not re.fullmatch(r"[\w.$]+|.+:\d+", place):
            place, rest = "", [place]
        condition = parse(rest[0]) if rest else None
        if condition:
            Scope(self._wave, None).value(condition)  # refuses a mistake before the run
        return _Break(_addresses(image, place) if place else None, condition)


def _addresses(image: Image, place: str) -> set[int]:
    source = image.source
    if place in source.labels:
        return set(source.labels[place])
    if _ADDRESS.fullmatch(place):
        if int(place, 16) not in image.addresses():
            raise SassError(f"the kernel has no instruction at {place}")
        return {int(place, 16)}
    if not (match := _LINE.fullmatch(place)):
        labels = ", ".join(list(source.labels)[:12]) or "none"
        raise SassError(f"{place!r} is no label, line or address: the labels are {labels}")
    if not source.lines:
        raise SassError(
            "the code has no source lines: compile it with -lineinfo, or give an address"
        )
    file = match[1] or source.file or next(iter(source.lines.values())).file
    own = {
        at: line.number for at, line in source.lines.items() if f"/{line.file}".endswith(f"/{file}")
    }
    number = min((number for number in own.values() if number >= int(match[2])), default=None)
    if number is None:
        raise SassError(f"{file} has no instruction of this kernel at or after line {match[2]}")
    return {at for at in own if own[at] == number and own.get(at - WORD_BYTES) != number}


def _read_by(instruction: Instruction) -> list[Name]:
    read = (r for r in instruction.registers if r.is_read and r.file in ("R", "UR"))
    return [(r.file, r.number + n) for r in read for n in range(r.span)]


def _spell(value: int) -> str:
    return str(value) if isinstance(value, bool) else f"{value:#x}"
