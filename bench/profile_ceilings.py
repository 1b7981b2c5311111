"""`profile`'s ceilings against equivalent CUDA C kernels, in one run. Needs a GPU.

python bench/profile_ceilings.py
"""

import sys
from pathlib import Path
from statistics import median

import numpy as np

from sass121.chip import compile_nvrtc, open_device
from sass121.profile import memory
from sass121.profile.bench import Bench
from sass121.profile.report import SAMPLES, profile

LEAST_RATIO = 0.9


def seconds(bench, kernel, *launch):
    """A launch before the first event keeps the GPU busy, so the host's delay is not counted."""

    def once():
        for _ in range(2):
            kernel.launch(*launch)
        return bench.device.time(lambda: kernel.launch(*launch))

    return median(once() for _ in range(SAMPLES))


def cuda_ceilings(bench):
    source = Path(__file__).with_suffix(".cu").read_text()
    module = bench.device.load(compile_nvrtc(source, bench.device.arch))

    grid, rounds = bench.limits.multiprocessors, 256
    taken = seconds(bench, module.kernel("tensor"), grid, 512, bench.data, rounds)
    yield "HMMA.16816.F32 throughput", grid * 16 * rounds * 256 * 4096 / taken / 1e12

    module.kernel("shared_read").launch(1, 1024, bench.data, rounds)
    yield "shared read, 16 bytes", 1024 * rounds * 64 * 16 / bench.data.read(np.int64, 1)[0]

    for in_l2 in (True, False):
        for direction, copies in (("read", 1), ("write", 1), ("copy", 2)):
            kernel = module.kernel(f"stream_{direction}")
            grid = kernel.resident_blocks(memory.STREAM_THREADS)
            each_round = grid * memory.STREAM_THREADS * memory.STREAM_ACCESSES * 16 * copies
            rounds = memory.stream_rounds(bench, in_l2, each_round)
            mask = memory.footprint(bench, in_l2) // copies // 16 - 1
            taken = seconds(bench, kernel, grid, memory.STREAM_THREADS, bench.data, rounds, mask)
            where = "in" if in_l2 else "beyond"
            yield f"global {direction}, 16 bytes, {where} L2", each_round * rounds / taken / 1e9


def main():
    device = open_device()
    report = profile(device, ["tensor", "shared", "bandwidth"], ["FFMA R0, R0, R1, R2"])
    ours = {figure.name: figure for figure in report.figures}
    print(f"{device.name}: dependent FFMA takes {ours['FFMA latency'].value:.2f} cycles")
    print(f"{'':36}{'profile':>9}{'CUDA C':>9}{'ratio':>7}")
    ratios = []
    for name, theirs in cuda_ceilings(Bench(device, SAMPLES)):
        figure = ours[name]
        ratios.append(figure.value / theirs)
        print(f"{name:36}{figure.value:9.1f}{theirs:9.1f}{ratios[-1]:7.2f}  {figure.unit}")
    return min(ratios) < LEAST_RATIO


if __name__ == "__main__":
    sys.exit(main())
