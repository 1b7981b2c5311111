"""One item of a qualification, and how it went."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

Status = Literal["passed", "failed", "not run"]


class Outcome(NamedTuple):
    status: Status
    reason: str
    details: Mapping[str, object] | None = None


class Item(NamedTuple):
    name: str
    check: Callable[[], Outcome]  # called in a child process, so it must pickle
    runs_alone: bool = False  # it takes timings


def verdict(passed: bool, reason: str, **details: object) -> Outcome:
    """Details that are empty lists or dictionaries are left out."""
    kept = {name: value for name, value in details.items() if value not in ([], {})}
    return Outcome("passed" if passed else "failed", reason, kept)
