"""What a GPU is, and what it allows."""

import math
import re
from collections.abc import Sequence
from operator import index
from pathlib import Path
from typing import NamedTuple

from sass121.chip.driver import bindings, call, format_version
from sass121.errors import SassError

Shape = int | Sequence[int]

# The same on every target.
GRID_LIMIT = (2**31 - 1, 65535, 65535)
BLOCK_LIMIT = (1024, 1024, 64)

# Where CPU and GPU share memory, using it up can freeze the machine.
_HOST_RESERVE_BYTES = 4 << 30


class Limits(NamedTuple):
    multiprocessors: int
    threads_per_multiprocessor: int
    threads_per_block: int
    shared_bytes_per_block: int
    l2_bytes: int
    memory_bytes: int
    clock_hz: int  # the rated clock, not the present one
    shares_host_memory: bool


def read_limits(handle: object) -> Limits:
    return Limits(
        _attribute(handle, "MULTIPROCESSOR_COUNT"),
        _attribute(handle, "MAX_THREADS_PER_MULTIPROCESSOR"),
        _attribute(handle, "MAX_THREADS_PER_BLOCK"),
        _attribute(handle, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        _attribute(handle, "L2_CACHE_SIZE"),
        call("cuDeviceTotalMem", handle),
        _attribute(handle, "CLOCK_RATE") * 1000,
        bool(_attribute(handle, "INTEGRATED")),
    )


def read_name(handle: object) -> str:
    return str(call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode())


def read_arch(handle: object) -> str:
    major, minor = (_attribute(handle, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    return f"sm_{major}{minor}"


def read_driver_version() -> str:
    """Such as `580.95.05 (CUDA 13.0)`; the API itself knows only the second part."""
    cuda = f"CUDA {format_version(call('cuDriverGetVersion'))}"
    release = re.search(r"\s(\d{3}\.[\d.]+)\s", _read_system_file("/proc/driver/nvidia/version"))
    return f"{release[1]} ({cuda})" if release else cuda


def available_bytes(limits: Limits, free: int) -> int:
    """How much may still be allocated, where the driver reports `free` bytes."""
    if not limits.shares_host_memory:
        return free
    # The driver counts the page cache as used, so the kernel's own estimate is the better one.
    estimate = re.search(r"MemAvailable:\s+(\d+) kB", _read_system_file("/proc/meminfo"))
    return max((int(estimate[1]) * 1024 if estimate else free) - _HOST_RESERVE_BYTES, 0)


def dimensions(what: str, shape: Shape, limit: Sequence[int]) -> tuple[int, ...]:
    """A grid's or block's three sizes, within their limits."""
    sizes = tuple(map(index, shape if isinstance(shape, Sequence) else [shape]))
    if not 1 <= len(sizes) <= 3:
        raise SassError(f"a {what} has 1 to 3 dimensions, not {len(sizes)}")
    for axis, size, most in zip("xyz", sizes, limit, strict=False):
        if not 1 <= size <= most:
            raise SassError(f"{what} size {size} in {axis} is outside 1 to {most}")
    return (*sizes, 1, 1)[:3]


def check_threads(block: Sequence[int], most: int) -> None:
    if math.prod(block) > most:
        raise SassError(f"a block of {math.prod(block)} threads is over this kernel's {most}")


def _attribute(handle: object, name: str) -> int:
    key = getattr(bindings().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call("cuDeviceGetAttribute", key, handle))


def _read_system_file(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
