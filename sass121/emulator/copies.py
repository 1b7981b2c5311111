"""Asynchronous copies to shared memory, which land only when their thread waits for them."""

from dataclasses import dataclass

import numpy as np

from sass121.emulator.memory import Array, Space


@dataclass
class _Copy:
    lanes: Array
    places: Array
    words: Array  # a row for each word of a thread
    later_groups: Array  # how many its thread has closed since, its own included


class Copies:
    """`check` follows registers and not memory, so an early copy would hide a missing wait."""

    def __init__(self, destination: Space) -> None:
        self.scoreboards = 0  # a mask of those that count groups
        self._destination = destination
        self._pending: list[_Copy] = []

    def start(self, threads: Array, places: Array, words: Array) -> None:
        lanes = np.flatnonzero(threads)
        self._pending.append(_Copy(lanes, places, words, np.zeros_like(lanes)))

    def close_group(self, threads: Array, scoreboard: int | None) -> None:
        self.scoreboards |= 0 if scoreboard is None else 1 << scoreboard
        for copy in self._pending:
            copy.later_groups += threads.ravel()[copy.lanes]

    def wait(self, threads: Array, scoreboards: int, groups_left: int = 0) -> None:
        if not scoreboards & self.scoreboards:
            return
        waiting, self._pending = self._pending, []
        for copy in waiting:
            lands = threads.ravel()[copy.lanes] & (copy.later_groups > groups_left)
            for number, word in enumerate(copy.words):
                self._destination.store(copy.places[lands] + 4 * number, word[lands])
            if (stays := ~lands).any():
                rest = copy.lanes[stays], copy.places[stays], copy.words[:, stays]
                self._pending.append(_Copy(*rest, copy.later_groups[stays]))
