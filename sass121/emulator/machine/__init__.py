"""What the instructions mean that reach memory, other threads or other code."""

from sass121.emulator.machine import accesses, atomics, flow, special, tensor, tiles, warp

__all__ = ["accesses", "atomics", "flow", "special", "tensor", "tiles", "warp"]
