"""The parity verdict: two runs' digests, and the first inputs at which the runs differ."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from sass121.errors import SassError
from sass121.numerics.digest import DOMAIN, locate
from sass121.numerics.function import Function
from sass121.numerics.runner import Runner, open_runner

Digests = dict[range, int]

_SHOWN = 8  # mismatches named
_COMPARED_DIRECTLY = 1 << 12


class Run(NamedTuple):
    """Results known by their digests. One of `witnesses` may be able to make them again."""

    label: str
    digests: Digests
    witnesses: Iterable[Runner] = ()


class Mismatch(NamedTuple):
    input: int
    ours: int | None
    theirs: int | None
    is_inferred: bool = False  # from the digests alone: right if no other output differs


class Parity(NamedTuple):
    against: str
    inputs: int
    differing: list[range]
    mismatches: list[Mismatch]  # the first few, in the first block that differs

    @property
    def passed(self) -> bool:
        return not self.differing


def without_reference(function: Function) -> Function:
    return replace(function, reference=None, bounds=(), is_right=None)


def witnesses_of(*functions: Function | None) -> Iterator[Runner]:
    """Each function on each back end that runs it, opened only when asked for."""
    for function in filter(None, functions):
        for backend in ("gpu", "cpu"):
            with suppress(SassError):
                yield open_runner(without_reference(function), backend)


def compare(ours: Run, theirs: Run) -> Parity | None:
    """Over the blocks that both cover alike. None if there is no such block."""
    shared = [block for block in ours.digests if block in theirs.digests]
    differing = [block for block in shared if ours.digests[block] != theirs.digests[block]]
    mismatches = _find_mismatches(ours, theirs, differing[0]) if differing else []
    return Parity(theirs.label, sum(map(len, shared)), differing, mismatches) if shared else None


def _digest(runner: Runner, inputs: range) -> int:
    (tally,) = runner.scan([inputs])
    return tally["digest"]


def _find_mismatches(ours: Run, theirs: Run, block: range) -> list[Mismatch]:
    our_runner, their_runner = (
        next((each for each in run.witnesses if _digest(each, block) == run.digests[block]), None)
        for run in (ours, theirs)
    )
    if our_runner and their_runner:
        return list(islice(_bisect(our_runner, their_runner, block), _SHOWN))
    if not (found := locate(block, ours.digests[block], theirs.digests[block])):
        return []
    x, excess = found
    if not (runner := our_runner or their_runner):
        return [Mismatch(x, None, None, is_inferred=True)]
    (y,) = runner.evaluate(np.array([x], np.uint32)).tolist()
    outputs = (y, y - excess) if our_runner else (y + excess, y)
    return [Mismatch(x, *outputs, is_inferred=True)] if all(o in DOMAIN for o in outputs) else []


def _bisect(ours: Runner, theirs: Runner, inputs: range) -> Iterator[Mismatch]:
    if len(inputs) <= _COMPARED_DIRECTLY:
        xs = np.arange(inputs.start, inputs.stop, dtype=np.uint32)
        pairs = zip(inputs, ours.evaluate(xs).tolist(), theirs.evaluate(xs).tolist(), strict=True)
        yield from (Mismatch(x, our, their) for x, our, their in pairs if our != their)
        return
    middle = len(inputs) // 2
    for half in (inputs[:middle], inputs[middle:]):
        if _digest(ours, half) != _digest(theirs, half):
            yield from _bisect(ours, theirs, half)
