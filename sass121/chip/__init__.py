"""The GPU, through the CUDA driver."""

from sass121.chip.device import Buffer, Device, Kernel, Module, find_device, open_device
from sass121.chip.driver import DriverError, KernelFaultError, KernelTimeoutError
from sass121.chip.loading import load_assembled
from sass121.chip.nvrtc import compile_nvrtc
from sass121.chip.running import Run, run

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
