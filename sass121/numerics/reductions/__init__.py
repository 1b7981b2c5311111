"""Sum, min, max and mean of float32 arrays, in one fixed order."""

from sass121.numerics.reductions.comparison import ReductionResult, check_reductions
from sass121.numerics.reductions.kernels import build_kernels, reduce

__all__ = ["ReductionResult", "build_kernels", "check_reductions", "reduce"]
