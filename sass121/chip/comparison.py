"""The released import path of `sass121.conformance`."""

from sass121.conformance import (
    Case,
    Comparison,
    cases_for,
    compare_with_chip,
    compare_with_record,
    write_record,
)

__all__ = [
    "Case",
    "Comparison",
    "cases_for",
    "compare_with_chip",
    "compare_with_record",
    "write_record",
]
