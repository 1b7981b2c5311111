"""Small CUDA kernels of our own, and a harness that tells whether two cubins compute the same."""

from functools import cache
from pathlib import Path

import numpy as np

from sass121.toolkit.compilers import compile_cuda

FOLDER = Path(__file__).parent
THREADS = 256
INPUT_WORDS = 1 << 20


def source():
    paths = [FOLDER / "common.cuh", *sorted(FOLDER.glob("*.cu"))]
    return "\n".join(path.read_text() for path in paths)


@cache
def compile_corpus(arch="sm_90a", options=()):
    """One cubin with every kernel."""
    return compile_cuda(source(), arch, options)


class Harness:
    """Runs kernels on three inputs, and on grids from one block to several that fill the GPU."""

    def __init__(self, device, cases=3):
        self.device = device
        filling = (
            device.limits.multiprocessors * device.limits.threads_per_multiprocessor // THREADS
        )
        grids = (1, filling, 3 * filling + 1)[:cases]
        self.cases = [(device.upload(_random_words(seed)), grid) for seed, grid in enumerate(grids)]
        self.out = device.allocate(16 * THREADS * max(grids))

    def outputs(self, module, name):
        """The bytes that one kernel of a loaded cubin leaves, for each case."""
        results = []
        for words, grid in self.cases:
            self.out.fill(0)
            module.kernel(name).launch(grid, THREADS, words, self.out, INPUT_WORDS)
            results.append(self.out.read(np.uint32, 4 * THREADS * grid).tobytes())
        return results

    def differing(self, original, edited, names):
        """The kernels whose output differs between two cubins."""
        before, after = self.device.load(original), self.device.load(edited)
        return [name for name in names if self.outputs(before, name) != self.outputs(after, name)]


def _random_words(seed):
    return np.random.default_rng(seed).integers(0, 1 << 32, INPUT_WORDS, np.uint32)
