"""The launches of kernels/asynchronous.cu, whose outputs a Hopper has recorded."""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

from sass121.chip import compile_nvrtc
from sass121.emulator.tensor_map import TensorMap
from tests.kernels.corpus import FOLDER, THREADS

KERNELS = Path(__file__).with_name("kernels")
WORDS = np.random.PCG64(1).random_raw(1 << 15).view(np.uint32)

PLAIN = [
    *("mbarrier_states", "mbarrier_tokens", "copies_that_arrive", "ring", "bulk_reductions"),
    *(f"atomic_{type}" for type in ("f32x4", "f32x2", "f16x8", "f16x4", "bf16x8", "bf16x4")),
    *("atomic_128_bits", "elections", "register_budgets", "places_without_clusters"),
    *("neighbours", "remote_arrivals", "multicast", "work_stealing"),
]
# The array's type and shape, the box and its corner, and the map's options.
BOXES = {
    "1d": ("u4", (300,), (64,), (260,), {}),
    "plain": ("u1", (40, 96), (8, 48), (3, 16), {}),
    "before the start": ("f2", (40, 96), (8, 32), (-3, -8), {}),
    "beyond the end": ("f4", (20, 36), (8, 16), (15, 28), {"shape": (19, 33)}),
    "bytes beyond the end": ("u1", (20, 48), (8, 32), (15, 16), {"shape": (19, 37)}),
    "swizzle 32": ("u2", (40, 96), (24, 16), (1, 8), {"swizzle": 32}),
    "swizzle 64": ("f8", (40, 96), (24, 8), (30, 2), {"swizzle": 64}),
    "swizzle 128": ("u1", (40, 256), (20, 128), (2, 64), {"swizzle": 128}),
    "short rows, swizzle 128": ("u4", (40, 96), (16, 8), (2, 4), {"swizzle": 128}),
    "short rows, swizzle 64": ("u4", (40, 96), (16, 12), (2, 4), {"swizzle": 64}),
    "3d": ("i4", (5, 9, 32), (3, 4, 16), (3, 6, 20), {"swizzle": 64}),
    "5d": ("u8", (3, 4, 3, 5, 8), (2, 2, 3, 2, 4), (1, 3, 1, 2, 2), {}),
    "steps": ("u4", (20, 9, 32), (7, 4, 8), (14, 1, 4), {"steps": (3, 2, 1)}),
    "inner steps": ("u4", (20, 32), (4, 16), (1, 4), {"steps": (1, 2)}),
    **{
        f"NaN {np.dtype(type).name}": (type, (9, 24), (4, 16), (7, 16), {"fills_nan": True})
        for type in ("f2", ml_dtypes.bfloat16, "f4", "f8")
    },
    **{
        type: ("f4", (60, 32), (64, 32), (0, 0), {"type": type, "fills_nan": True})
        for type in ("tf32", "tf32.ftz", "f32.ftz")
    },
}
# The array's type, the kernel's number for the operation, and the map's options.
REDUCTIONS = [
    *(("u4", 0, {}), ("i4", 1, {}), ("u8", 2, {}), ("f4", 0, {}), ("f4", 0, {"type": "f32.ftz"})),
    *(("f2", 0, {}), ("f2", 1, {}), (ml_dtypes.bfloat16, 0, {})),
]


class Launch(NamedTuple):
    kernel: str
    arguments: tuple
    grid: tuple = (1,)
    shared_bytes: int = 0

    def output(self):
        """Every array, as the launch left it."""
        values = (getattr(argument, "array", argument) for argument in self.arguments)
        return b"".join(value.tobytes() for value in values if isinstance(value, np.ndarray))


@cache
def compiled(name, arch):
    paths = FOLDER / "common.cuh", KERNELS / "asynchronous.cuh", KERNELS / f"{name}.cu"
    return compile_nvrtc("\n".join(path.read_text() for path in paths), arch)


def u32(*values):
    return np.array(values).astype(np.uint32).tobytes()


def plain(kernel, grid=(6,), *more, shared_bytes=0):
    out = np.zeros(4 * THREADS * math.prod(grid), np.uint32)
    return Launch(kernel, (WORDS.copy(), out, u32(len(WORDS)), *more), grid, shared_bytes)


def tensor(kernel, dtype, shape, box, corner, options, offset=0, operation=None):
    """Every eighth word is cut down to subnormals."""
    words = WORDS & np.where(np.arange(len(WORDS)) % 8, 0xFFFFFFFF, 0x807F807F).astype(np.uint32)
    map = TensorMap(words.view(dtype)[: math.prod(shape)].reshape(shape).copy(), box, **options)
    tiling = map.tiling(0)
    size = tiling.element.global_bytes(math.prod(tiling.counts)) if operation is None else operation
    at = u32(*[*corner[::-1], 0, 0, 0, 0][:5])
    return Launch(kernel, (map, words[-2080:].copy(), at, *map_u32(len(shape), size, offset)))


def map_u32(*values):
    return [u32(value) for value in values]


def launches():
    """By name, with fresh arrays."""
    found = {name: plain(name) for name in PLAIN}
    for size in (3, 4):
        name = f"places_in_clusters_of_{size}"
        found[name] = plain(name, (6, 4), shared_bytes=100 * size)
    found["grid_constant"] = plain("grid_constant", (2,), WORDS[:64].tobytes())
    for name, box in BOXES.items():
        found[f"load {name}"] = tensor("tensor_load", *box)
        if min(box[3]) >= 0:  # a store may not start before the tensor
            found[f"store {name}"] = tensor("tensor_store", *box)
    for name in ("swizzle 32", "swizzle 128"):
        found[f"load {name} at an offset"] = tensor("tensor_load", *BOXES[name], offset=384)
    for dtype, operation, options in REDUCTIONS:
        name = f"reduce {options.get('type', np.dtype(dtype).name)} by {operation}"
        box = dtype, (30, 32), (16, 32), (16, 0), options
        found[name] = tensor("tensor_reduce", *box, operation=operation)
    found["edited map"] = tensor("tensor_map_edited", "u4", (20, 32), (8, 16), (4, 8), {})
    return found
