"""Launches that no chip takes."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sass121.cubin.attributes import Info
from sass121.cubin.occupancy import MAX_THREADS, block_shared_bytes, occupancy
from sass121.emulator.geometry import Triple
from sass121.emulator.registers import EmulationError

if TYPE_CHECKING:
    from sass121.emulator.grid import Grid

Shape = int | Sequence[int]

_MAX_STACK_BYTES = 512 << 10
_MAX_DEPTH, _MAX_ROWS = 64, 65535  # of a block in z, and of a grid in y and z
_MAX_RANKS = 8  # the portable size of a cluster


def triple(name: str, shape: Shape) -> Triple:
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not 1 <= len(sizes) <= 3 or not all(1 <= size < 2**31 for size in sizes):
        raise EmulationError(f"the {name} {shape} is not one to three sizes from 1 to 2^31 - 1")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    return x, y, z


def check_launch(grid: "Grid") -> None:
    kernel, geometry, threads = grid.kernel, grid.geometry, grid.geometry.threads
    shared_limit = block_shared_bytes(grid.target)
    most_ranks = grid.image.attributes.get(Info.MAX_CLUSTER_RANK)
    for what, amount, limit in (
        ("threads in a block", threads, MAX_THREADS),
        ("threads in a block", threads, math.prod(kernel.max_threads or geometry.block)),
        ("threads along z", geometry.block[2], _MAX_DEPTH),
        ("blocks along y or z", max(geometry.grid[1:]), _MAX_ROWS),
        (
            "blocks in a cluster",
            geometry.ranks,
            min([_MAX_RANKS, *(most_ranks.words if most_ranks else ())]),
        ),
        ("bytes of static shared memory", kernel.shared_size, shared_limit),
        ("bytes of dynamic shared memory", grid.dynamic_shared, shared_limit - kernel.shared_size),
        ("bytes of stack", kernel.local_size, _MAX_STACK_BYTES),
    ):
        if not 0 <= amount <= limit:
            raise EmulationError(f"{kernel.name}: {amount} {what} is outside 0 to {limit}")
    if kernel.required_threads and triple("block", kernel.required_threads) != geometry.block:
        raise EmulationError(f"{kernel.name} requires blocks of {kernel.required_threads}")
    _check_clusters(grid)
    fit = occupancy(kernel, grid.target, threads, grid.dynamic_shared)
    if not fit.blocks:
        raise EmulationError(
            f"{kernel.name}: a block of {threads} threads with {kernel.registers} registers each"
            f" does not fit a multiprocessor's {' and '.join(fit.limited_by)}"
        )


def _check_clusters(grid: "Grid") -> None:
    name, geometry = grid.kernel.name, grid.geometry
    if grid.kernel.cluster and triple("cluster", grid.kernel.cluster) != geometry.cluster:
        raise EmulationError(f"{name} requires clusters of {grid.kernel.cluster}")
    if Info.EXPLICIT_CLUSTER in grid.image.attributes and not grid.cluster:
        raise EmulationError(f"{name} must be launched with the size of its clusters")
    if any(size % part for size, part in zip(geometry.grid, geometry.cluster, strict=True)):
        raise EmulationError(
            f"{name}: the grid {geometry.grid} is no whole number of clusters of {geometry.cluster}"
        )
