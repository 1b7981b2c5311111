"""Golden words and NAK records: what the tables are checked against."""

from sass121.golden.words import golden_cases

__all__ = ["golden_cases"]
