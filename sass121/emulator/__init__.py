"""Encoded words run on the CPU: whole kernels with `launch`, and functions with `lift`."""

from sass121.emulator import machine, meanings  # noqa: F401  (they register the meanings)
from sass121.emulator.launching import launch
from sass121.emulator.lifting import lift
from sass121.emulator.registers import EmulationError

__all__ = ["EmulationError", "launch", "lift"]
