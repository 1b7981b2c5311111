"""A launch's time-out, and its reports of progress."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sass121.emulator.registers import Fault

Progress = Callable[[int, int, int], None]  # blocks done, all blocks, and instructions so far

WAVE_TIMEOUT = 30.0

_REPORT_SECONDS = 0.25
_GRACE = 1.1  # of the time-out, so that a loop is stopped at its branch and named


class Pace:
    """With no time-out, each wave has its own, so that a large grid can run to its end."""

    def __init__(self, timeout: float | None, progress: Progress | None) -> None:
        self._timeout, self._is_per_wave = timeout or WAVE_TIMEOUT, timeout is None
        self._progress, self._blocks, self._instructions = progress, (0, 1), 0
        self._start = time.monotonic()
        self._report_at = self._start + _REPORT_SECONDS if progress else math.inf

    def begin_wave(self, done: int, total: int) -> None:
        self._blocks = done, total
        if self._is_per_wave:
            self._start = time.monotonic()

    def count(self) -> None:
        """Before each instruction."""
        self._instructions += 1
        now = time.monotonic()
        if now > self._report_at and self._progress:
            self._report_at = now + _REPORT_SECONDS
            self._progress(*self._blocks, self._instructions)
        if now - self._start > _GRACE * self._timeout:
            self.check("the kernel", None)

    def check(self, what: str, lane: int | None) -> None:
        if time.monotonic() - self._start > self._timeout:
            done = "{:,} of {:,} blocks had ended".format(*self._blocks)
            raise Fault(f"{what} did not end within {self._timeout:g} s; {done}", lane)

    @contextmanager
    def paused(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._start += time.monotonic() - start
