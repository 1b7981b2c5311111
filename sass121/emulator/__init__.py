"""Encoded words run on the CPU: whole kernels with `launch`, and functions with `lift`."""

from sass121.emulator import machine, meanings  # noqa: F401  (they register the meanings)
from sass121.emulator.checks.findings import Finding
from sass121.emulator.debugger import Debugger, State
from sass121.emulator.launching import emulate, launch
from sass121.emulator.lifting import lift
from sass121.emulator.registers import EmulationError
from sass121.emulator.tensor_map import TensorMap

__all__ = [
    "Debugger",
    "EmulationError",
    "Finding",
    "State",
    "TensorMap",
    "emulate",
    "launch",
    "lift",
]
