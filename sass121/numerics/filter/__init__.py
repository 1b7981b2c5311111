"""A cheap stage before the judge, for functions of one float32."""

from sass121.numerics.filter.limits import RUN
from sass121.numerics.filter.segments import SEGMENT, Segments, Way
from sass121.numerics.filter.sieve import Filter

__all__ = ["RUN", "SEGMENT", "Filter", "Segments", "Way"]
