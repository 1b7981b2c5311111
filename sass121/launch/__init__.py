"""Running a kernel: on a GPU where there is one for it, and else on the emulator."""

from sass121.emulator.tensor_map import TensorMap
from sass121.launch.running import Run, run

__all__ = ["Run", "TensorMap", "run"]
