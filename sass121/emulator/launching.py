"""A kernel of a cubin, run over NumPy arrays."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sass121.cubin import read_cubin
from sass121.emulator.arguments import Argument, Buffers
from sass121.emulator.checks.findings import Finding
from sass121.emulator.checks.races import History, warp_slots
from sass121.emulator.debugger import Debugger, State
from sass121.emulator.grid import Grid
from sass121.emulator.limits import Shape, triple
from sass121.emulator.pace import Pace, Progress
from sass121.emulator.registers import EmulationError
from sass121.emulator.scheduler import Scheduler
from sass121.emulator.source import Source
from sass121.emulator.wave import Wave
from sass121.hazards import Code, check

_WAVE_LANES = 1 << 15  # enough to spread the interpreter's cost, and few enough for the cache
_WAVE_BYTES = 1 << 28
_STAMP_RATIO = 2  # the bytes of a slot of stamps, for each byte of shared memory


class Outcome(NamedTuple):
    fitted_units: set[str]  # those whose fitted models it used
    findings: tuple[Finding, ...]
    printed: str


def launch(cubin: bytes, *arguments: Argument, **options: Any) -> set[str]:
    """`emulate` with no search for races, which gives only the fitted units."""
    return emulate(cubin, *arguments, **{"races": False, **options}).fitted_units


def emulate(
    cubin: bytes,
    *arguments: Argument,
    grid: Shape = 1,
    block: Shape = 1,
    cluster: Shape | None = None,
    kernel: str | None = None,
    shared_bytes: int = 0,
    timeout: float | None = None,
    races: bool = True,
    strict: bool = False,
    source: Source | None = None,
    debugger: Debugger | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Runs a kernel, and looks for races and for reads of what was never written.

    An array is a buffer, which is updated in place unless there is an error; bytes are the value
    of a parameter. With `strict`, a finding is an error.
    """
    pace, file = Pace(timeout, progress), read_cubin(cubin)
    shape = triple("grid", grid), triple("block", block)
    clusters = None if cluster is None else triple("cluster", cluster)
    state = Grid(file, file.kernel(kernel), *shape, shared_bytes, clusters, source)
    _check_hazards(state)
    buffers = Buffers(state, arguments)
    state.map_parameters()
    launched = _Launch(state, History(state) if races or strict else None, strict)
    with np.errstate(all="ignore"):
        launched.run(pace, debugger)
    buffers.write_back()
    return Outcome(launched.units, launched.findings, launched.printed)


class _Launch:
    def __init__(self, grid: Grid, history: History | None, is_strict: bool) -> None:
        self.units: set[str] = set()
        self._grid, self._history, self._is_strict = grid, history, is_strict
        self._first: State | None = None  # at the first finding
        self._wave: Wave
        if history and is_strict:
            history.findings.on_finding = self._keep_state

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(self._history.findings.found.values()) if self._history else ()

    @property
    def printed(self) -> str:
        return self._grid.printed.decode(errors="replace")

    def run(self, pace: Pace, debugger: Debugger | None) -> None:
        try:
            for blocks in _waves(self._grid):
                pace.begin_wave(blocks[0], math.prod(self._grid.geometry.grid))
                self._wave = Wave(self._grid, blocks, self._history)
                scheduler = Scheduler(self._wave, pace, debugger)
                scheduler.run()
                self.units |= scheduler.fitted_units
                self._wave.close()
        except EmulationError as error:
            earlier = ["Before that:", *map(str, self.findings)] if self.findings else []
            raise self._error([str(error), *earlier], error.state) from None
        if self._is_strict and self.findings:
            raise self._error([*map(str, self.findings)], self._first)

    def _keep_state(self, finding: Finding, lane: int) -> None:
        wave = self._wave
        self._first = (
            self._first or State(wave, finding.site.address, lane - wave.first_lane).copy()
        )

    def _error(self, lines: list[str], state: State | None) -> EmulationError:
        error = EmulationError("\n".join(lines))
        error.state, error.findings, error.printed = state, self.findings, self.printed
        return error


def _check_hazards(grid: Grid) -> None:
    """The emulator has no timing, so it would get right what the chip gets wrong."""
    lines = [
        f"{grid.image.describe(start + finding.address)}: {finding.message}"
        for start, function in grid.image.functions.items()
        for finding in check(Code.of(function, grid.target))
        if finding.is_error
    ]
    if lines:
        raise EmulationError("\n".join(["the emulator refuses code that fails `check`:", *lines]))


def _waves(grid: Grid) -> Iterator[range]:
    """Whole clusters. The size is the same with and without checks, and so is the result."""
    lanes, ranks, blocks = (
        grid.geometry.block_lanes,
        grid.geometry.ranks,
        math.prod(grid.geometry.grid),
    )
    shared = len(grid.shared_addresses) * (2 + _STAMP_RATIO * (4 + warp_slots(grid)))
    fitting = min(
        _WAVE_LANES // lanes, _WAVE_BYTES // (shared + 2 * lanes * len(grid.local_addresses))
    )
    step = max(fitting // ranks, 1) * ranks
    return (range(start, min(start + step, blocks)) for start in range(0, blocks, step))
