"""Running every pair at every gap, and finding the least gap from which all results are right."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sass121.chip import load_assembled
from sass121.hazards.measured import Floor
from sass121.profile.bench import WARP, Bench
from sass121.profile.matrix.kernels import REVERSED, SAFE_GAP, THREADS, Kernels, Loop, Trial
from sass121.profile.matrix.pairs import Pair, all_pairs

_LONGEST_GAP, _LONGEST_MATRIX_GAP = 16, 36


def measure_matrix(bench: Bench) -> Iterator[Floor]:
    """A pair is left out if its results would be the same in either order, or do not repeat."""
    kernels, pairs = Kernels(bench.arch), list(all_pairs(bench.arch))
    floors: dict[Pair, dict[str, int]] = {pair: {} for pair in pairs}
    for is_matrix, longest in ((False, _LONGEST_GAP), (True, _LONGEST_MATRIX_GAP)):
        trials = (t for p in pairs if p.earlier.unit.matrix == is_matrix for t in trials_of(p))
        for batch in kernels.batches(trials):
            for trial, way, cycles in _measure_batch(bench, kernels, batch, longest):
                floors[trial.pair][way] = cycles
    for pair, ways in floors.items():
        if ways:
            yield Floor(pair.hazard, *pair.texts(), max(ways.values()), ways)


def trials_of(pair: Pair) -> Iterator[Trial]:
    yield Trial(pair, 1)
    yield Trial(pair, pair.most_lanes)
    if pair.can_chain:
        yield Trial(pair, 0)


def _measure_batch(
    bench: Bench, kernels: Kernels, batch: Sequence[Loop], longest: int
) -> Iterator[tuple[Trial, str, int]]:
    def run(gap: int) -> list[NDArray[np.uint32]]:
        """The checksums of a lone warp, which issues as early as it may, and of many."""
        found = []
        with load_assembled(bench.device, kernels.cubin(batch, gap)) as module:
            for threads in (WARP, THREADS):
                module.kernel().launch(1, threads, bench.data)
                checksums = bench.data.read(np.uint32, len(batch) * THREADS)
                found.append(checksums.reshape(len(batch), THREADS)[:, :threads])
        return found

    right = run(SAFE_GAP)

    def is_wrong(gap: int) -> NDArray[np.bool_]:
        return np.array([(a != b).any(axis=1) for a, b in zip(run(gap), right, strict=True)])

    is_telling = is_wrong(REVERSED) & ~is_wrong(SAFE_GAP - 1)
    least = np.ones(is_telling.shape, int)
    for gap in range(1, longest + 1):
        least[is_wrong(gap)] = gap + 1
    for row, number in zip(*np.nonzero(is_telling), strict=True):
        trial = batch[number].trial
        mode = {0: "chain", 1: "single"}.get(trial.lanes, "burst")
        yield trial, f"{mode}, {('one warp', 'many warps')[row]}", int(least[row, number])
