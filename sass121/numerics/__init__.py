"""Sweeps of a function over its whole domain, on the GPU or a model of it; matrix products."""

from sass121.numerics.function import Function
from sass121.numerics.matrices import mma
from sass121.numerics.report import Report
from sass121.numerics.specification import Bound, Interval
from sass121.numerics.sweeping import evaluate, sweep

__all__ = ["Bound", "Function", "Interval", "Report", "evaluate", "mma", "sweep"]
