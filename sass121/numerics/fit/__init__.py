"""Recovering the arithmetic of MUFU and the matrix units from a chip: measure, solve, and check."""

from sass121.numerics.fit.checking import Verdict, check_matrices, check_recorded
from sass121.numerics.fit.measurements import Measurements, measure, read_measurements
from sass121.numerics.fit.solving import Solution, solve

__all__ = [
    "Measurements",
    "Solution",
    "Verdict",
    "check_matrices",
    "check_recorded",
    "measure",
    "read_measurements",
    "solve",
]
