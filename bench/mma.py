"""`numerics.mma` on 512x512x512, beside the same arithmetic in NumPy.

taskset -c 0,1 python bench/mma.py

The first call of each kind includes compiling its loop, unless the cache holds it.
"""

import time

import ml_dtypes
import numpy as np

from sass121.fp.matrix import Form, Tiles
from sass121.numerics import mma

SIZE = 512


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, time.perf_counter() - wall, time.process_time() - cpu


def in_numpy(a, b):
    a, b = a.view(np.uint8), b.T.view(np.uint8)
    total = np.zeros((1, SIZE, SIZE), np.uint32)
    for k in range(0, SIZE, 32):
        tiles = Tiles(a[None, :, k : k + 32], b[None, :, k : k + 32], total)
        total = Form("QMMA", 32, "E4M3", "E4M3").multiply(tiles)
    return total[0]


def main():
    random = np.random.default_rng(0)
    values = random.standard_normal((2, SIZE, SIZE))
    scale = random.uniform(0.5, 4, (SIZE, SIZE // 16)).astype(ml_dtypes.float8_e4m3fn)
    for name, dtype, scales in (
        ("FP8", ml_dtypes.float8_e4m3fn, {}),
        ("FP4 with scales", ml_dtypes.float4_e2m1fn, {"scale_a": scale, "scale_b": scale.T}),
        ("FP16", np.float16, {}),
    ):
        a, b = values.astype(dtype)
        for call in ("first call", "second call"):
            result, wall, cpu = timed(lambda a=a, b=b, scales=scales: mma(a, b, **scales))
            print(f"{name:<16} {call:<12} {wall:5.2f} s, {cpu:5.2f} s of CPU")
        if name == "FP8":
            expected, wall, slow = timed(lambda a=a, b=b: in_numpy(a, b))
            assert np.array_equal(result.view(np.uint32), expected)
            print(f"{name:<16} {'in NumPy':<12} {wall:5.2f} s, {slow / cpu:5.1f} times the CPU")


if __name__ == "__main__":
    main()
