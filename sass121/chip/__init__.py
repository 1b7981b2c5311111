"""The GPU, through the CUDA driver."""

from typing import TYPE_CHECKING

from sass121.chip.device import Buffer, Device, Kernel, Module, find_device, open_device
from sass121.chip.driver import DriverError, KernelFaultError, KernelTimeoutError
from sass121.chip.loading import load_assembled
from sass121.chip.nvrtc import compile_nvrtc

if TYPE_CHECKING:
    from sass121.launch import Run, run

__all__ = [
    "Buffer",
    "Device",
    "DriverError",
    "Kernel",
    "KernelFaultError",
    "KernelTimeoutError",
    "Module",
    "Run",
    "compile_nvrtc",
    "find_device",
    "load_assembled",
    "open_device",
    "run",
]


def __getattr__(name: str) -> object:
    """`run` and `Run` were released under this path, and live in the layer above."""
    if name not in ("run", "Run"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from sass121 import launch

    return getattr(launch, name)
