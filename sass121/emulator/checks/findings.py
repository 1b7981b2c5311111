"""The races and reads of unwritten data that a launch has shown."""

from collections.abc import Callable, Hashable
from typing import Literal, NamedTuple

from sass121.emulator.grid import Grid

Kind = Literal["race", "unwritten", "reserved"]

_MOST = 20


class Site(NamedTuple):
    """A thread at an instruction. `thread` is None for a copy that completes on an mbarrier."""

    address: int
    line: str | None
    thread: tuple[int, ...] | None
    block: tuple[int, ...]


class Finding(NamedTuple):
    kind: Kind
    message: str
    site: Site
    other: Site | None = None  # the earlier access of a race

    def __str__(self) -> str:
        return self.message


class Findings:
    """Keeps one finding for each instruction, or each pair of them, whatever the threads."""

    def __init__(self, grid: Grid) -> None:
        self.found: dict[Hashable, Finding] = {}
        self.on_finding: Callable[[Finding, int], None] = lambda finding, lane: None
        self._grid = grid

    @property
    def is_full(self) -> bool:
        return len(self.found) >= _MOST

    def site(self, address: int, lane: int) -> Site:
        """Lanes here are those of the whole grid."""
        line = self._grid.image.source.lines.get(address)
        return Site(address, line and str(line), *self._grid.geometry.position(lane))

    def has(self, kind: Kind, *addresses: int) -> bool:
        return self.is_full or (kind, frozenset(addresses)) in self.found

    def add(
        self, kind: Kind, address: int, lane: int, reason: str, other: Site | None = None
    ) -> None:
        addresses = (address, other.address) if other else (address,)
        if not self.has(kind, *addresses):
            place = (
                f"{self._grid.image.describe(address)}, in {self._grid.geometry.name_thread(lane)}"
            )
            finding = Finding(kind, f"{place}: {reason}", self.site(address, lane), other)
            self.found[kind, frozenset(addresses)] = finding
            self.on_finding(finding, lane)
