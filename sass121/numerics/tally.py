"""What the judge found in one block of inputs, or in a part of one."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from sass121.numerics.digest import combine

MOST_COLLECTED = 1 << 12  # near-ties to a block that the host will settle


@dataclass
class Tally:
    """Sums and peaks by the judge's names for them. One that is zero is left out."""

    totals: dict[str, int] = field(default_factory=dict)
    peaks: dict[str, int] = field(default_factory=dict)
    collected: list[int] = field(default_factory=list)

    def __getitem__(self, name: str) -> int:
        return self.totals.get(name, 0)

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        whole = cls()
        for part in parts:
            whole.totals |= {name: combine([whole[name], n]) for name, n in part.totals.items()}
            whole.peaks |= {
                name: max(whole.peaks.get(name, 0), n) for name, n in part.peaks.items()
            }
            whole.collected += part.collected
        whole.collected = sorted(whole.collected)[:MOST_COLLECTED]
        return whole
