"""Asynchronous copies that their own thread or warp waits for. They land only at that wait."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sass121.emulator.checks.races import Touch
from sass121.emulator.checks.watch import Watch
from sass121.emulator.memory import Array, Space, store_words
from sass121.emulator.warps import WARP_SIZE


@dataclass
class _Copy:
    """From global to shared memory, by many threads."""

    touch: Touch
    words: Array  # a row for each word of a thread
    later_groups: Array  # how many its thread has closed since, its own included


class Transfer(NamedTuple):
    """A bulk copy that a thread has started for its warp."""

    lane: int
    land: Callable[[], object]
    touches: list[Touch]
    size: int  # in bytes


class Copies:
    """`check` follows registers and not memory, so an early copy would hide a missing wait."""

    def __init__(self, shared: Space, watch: Watch | None) -> None:
        self._shared, self._watch = shared, watch
        self._pending: list[_Copy] = []
        self._bulk: dict[int, list[list[Transfer]]] = {}  # each warp's groups; the last is open
        self._scoreboards = self._bulk_scoreboards = 0  # masks of those that count groups

    def start(self, touch: Touch, words: Array) -> None:
        if len(touch.lanes):
            self._pending.append(_Copy(touch, words, np.zeros_like(touch.lanes)))
            if self._watch:
                self._watch.store_later(touch, [*words])

    def start_bulk(self, transfers: Sequence[Transfer]) -> None:
        for transfer in transfers:
            self._bulk.setdefault(transfer.lane // WARP_SIZE, [[]])[-1].append(transfer)
        if self._watch:
            self._watch.copy((touch, None) for transfer in transfers for touch in transfer.touches)

    def close_group(self, threads: Array, scoreboard: int | None) -> None:
        self._scoreboards |= 0 if scoreboard is None else 1 << scoreboard
        for copy in self._pending:
            copy.later_groups += threads.ravel()[copy.touch.lanes]

    def close_bulk_group(self, threads: Array, *scoreboards: int | None) -> None:
        self._bulk_scoreboards |= sum({1 << number for number in scoreboards if number is not None})
        for warp, groups in self._bulk.items():
            groups += [[]] * bool(threads[warp].any())

    def wait(self, threads: Array, scoreboards: int, groups_left: int = 0) -> None:
        if scoreboards & self._scoreboards:
            self.land(threads, groups_left)
        if scoreboards & self._bulk_scoreboards:
            warps = [warp for warp in self._bulk if threads[warp].any()]
            for warp in warps:
                self._land_bulk(warp, groups_left + 1)
            if self._watch and warps:
                self._watch.clocks.meet(threads)  # a scoreboard belongs to the whole warp

    def land(self, threads: Array, groups_left: int = -1, agent: int | None = None) -> None:
        """By default also the copies of a group that is still open."""
        waiting, self._pending = self._pending, []
        for copy in waiting:
            lands = threads.ravel()[copy.touch.lanes] & (copy.later_groups > groups_left)
            if not lands.any():
                self._pending.append(copy)
                continue
            touch = copy.touch.at(lands)
            store_words(self._shared, touch.places, touch.size, [*copy.words[:, lands]])
            if self._watch:
                self._watch.races.complete(touch, agent)
            if (stays := ~lands).any():
                rest = copy.touch.at(stays), copy.words[:, stays], copy.later_groups[stays]
                self._pending.append(_Copy(*rest))

    def finish(self) -> None:
        """Bulk copies to global memory land even if nothing waits for them."""
        for warp, groups in list(self._bulk.items()):
            for transfer in (transfer for group in groups for transfer in group):
                if self._watch:
                    self._watch.outlives_block(transfer.touches[0].instruction, transfer.lane)
            self._land_bulk(warp, 0)

    def _land_bulk(self, warp: int, groups_kept: int) -> None:
        groups = self._bulk[warp]
        while len(groups) > groups_kept:
            for transfer in groups.pop(0):
                transfer.land()
                for touch in transfer.touches:
                    if self._watch and len(touch.places):
                        self._watch.races.complete(touch)
        if not any(groups):
            del self._bulk[warp]
