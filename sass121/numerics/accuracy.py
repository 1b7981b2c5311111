"""The accuracy verdict: the judge's tallies, with its near-ties and worst cases settled exactly."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sass121.numerics.exact import Error, measure
from sass121.numerics.function import METRICS, Bound, Function, Metric
from sass121.numerics.judge import KINDS, NOISE, peak_name, read_first, read_peak
from sass121.numerics.references import find_reference
from sass121.numerics.tally import MOST_COLLECTED, Tally

Tallies = dict[range, Tally]
Evaluate = Callable[[NDArray[np.uint32]], NDArray[np.uint32]]

_MOST_SETTLED = 1 << 14  # near-ties to a sweep: a few seconds of mpmath
_CLOSE = 2.0**-16  # a block whose peak is within this share of the highest may hold the worst


@dataclass(frozen=True)
class Faults:
    count: int
    first: int | None  # the lowest input


class Worst(NamedTuple):
    error: float
    input: int
    output: int


class Kind(NamedTuple):
    inputs: int
    wrong: Faults


class Check(NamedTuple):
    bound: Bound
    worst: Worst | None
    passed: bool


@dataclass
class Accuracy:
    misrounded: int
    first_wrong: int | None = None
    worst: dict[Metric, Worst] = field(default_factory=dict)
    kinds: dict[str, Kind] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    passed: bool | None = None  # None: nothing was declared
    settled: int = 0  # near-ties decided in high precision
    caveats: list[str] = field(default_factory=list)  # why the figures may not be exact
    profiles: dict[Metric, dict[range, float]] = field(default_factory=dict)  # each block's largest


def count_faults(tallies: Tallies, name: str) -> Faults:
    faulty = [tally for tally in tallies.values() if tally[name]]
    firsts = (read_first(tally.peaks.get(f"{name}.first", 0)) for tally in faulty)
    return Faults(sum(tally[name] for tally in faulty), min(firsts, default=None))


def assess(function: Function, tallies: Tallies, evaluate: Evaluate) -> Accuracy | None:
    if function.is_right:
        wrong = count_faults(tallies, "wrong")
        return Accuracy(wrong.count, wrong.first, passed=not wrong.count)
    return _Assessment(function, tallies, evaluate).accuracy() if function.reference else None


class _Assessment:
    def __init__(self, function: Function, tallies: Tallies, evaluate: Evaluate) -> None:
        self._function, self._tallies, self._evaluate = function, tallies, evaluate
        self._reference = find_reference(function.reference or "")
        self._caveats = {"reference": self._reference.caveat}
        self._near_ties: dict[tuple[int, int], Error] = {}

    def accuracy(self) -> Accuracy:
        kinds = self._kinds()
        misrounded = self._count_misrounded()
        worst = {metric: self._worst(metric, metric) for metric in METRICS}
        checks = [self._check(bound, worst, misrounded) for bound in self._function.bounds]
        binding = [kinds["ordinary"]] if self._function.ignores_specials else kinds.values()
        wrong = [kind.wrong.first for kind in binding if kind.wrong.first is not None]
        return Accuracy(
            misrounded,
            min(wrong, default=None),
            {metric: found for metric, found in worst.items() if found},
            kinds,
            checks,
            not wrong and all(check.passed for check in checks) if checks else None,
            len(self._near_ties),
            list(filter(None, self._caveats.values())),
            {m: {block: error for block, (error, _) in self._peaks(m).items()} for m in METRICS},
        )

    def _total(self, name: str) -> int:
        return sum(tally[name] for tally in self._tallies.values())

    def _kinds(self) -> dict[str, Kind]:
        counts = {name: self._total(name) for name in KINDS}
        counts["ordinary"] = sum(map(len, self._tallies)) - sum(counts.values())
        return {n: Kind(counts[n], count_faults(self._tallies, f"{n}.wrong")) for n in KINDS}

    def _count_misrounded(self) -> int:
        count = self._total("misrounded")
        for tally in sorted(self._tallies.values(), key=lambda tally: tally["near_ties"]):
            if tally["near_ties"] <= min(MOST_COLLECTED, _MOST_SETTLED - len(self._near_ties)):
                count += self._settle(tally)
        if unsettled := self._total("near_ties") - len(self._near_ties):
            self._caveats["unsettled"] = (
                f"{unsettled:,} near-ties were left to float64: the misrounded count is exact if"
                " they are true ties, and otherwise off by at most that many"
            )
        return count

    def _settle(self, tally: Tally) -> int:
        """By how much a block's count of misrounded results was too low."""
        errors = {}
        for pair in (divmod(packed, 1 << 32) for packed in tally.collected):
            if not (error := measure(self._reference, *pair)):
                return 0
            errors[pair] = error
        self._near_ties |= errors
        return sum(error.is_misrounded for error in errors.values()) - tally["near_ties.misrounded"]

    def _peaks(self, name: str) -> dict[range, tuple[float, int]]:
        tallies = self._tallies.items()
        return {block: read_peak(t.peaks[name], block) for block, t in tallies if name in t.peaks}

    def _worst(self, name: str, metric: Metric) -> Worst | None:
        peaks = self._peaks(name).values()
        highest = max((error for error, _ in peaks), default=0)
        rivals = {x: error for error, x in peaks if error >= highest * (1 - _CLOSE)}
        found = [self._confirm(Worst(rivals[x], x, y), metric) for x, y in self._results(rivals)]
        if not found and name == metric:
            return self._first_exact()
        if name == "ulp":  # in a correctly rounded function, the worst is one of these
            found += [Worst(error.ulp, *pair) for pair, error in self._near_ties.items()]
        return max(found, key=lambda worst: (worst.error, -worst.input), default=None)

    def _results(self, inputs: Iterable[int]) -> list[tuple[int, int]]:
        array = np.fromiter(inputs, np.uint32)
        return list(zip(array.tolist(), self._evaluate(array).tolist(), strict=True))

    def _first_exact(self) -> Worst | None:
        """Where no error was found: an input that had a result to measure, if there was one."""
        for x, y in self._results(x for block in self._tallies for x in (block[0], block[-1])):
            if (error := measure(self._reference, x, y)) and error.ulp <= NOISE:
                return Worst(0.0, x, y)
        return None

    def _confirm(self, estimate: Worst, metric: Metric) -> Worst:
        if not (error := measure(self._reference, estimate.input, estimate.output)):
            return estimate
        exact = getattr(error, metric)
        if metric == "ulp" and not math.isclose(exact, estimate.error, rel_tol=1e-6, abs_tol=NOISE):
            self._caveats["unreliable"] = (
                f"the float64 reference is wrong at {estimate.input:#010x}, where it gives an"
                f" error of {estimate.error:.6g} ulp for {exact:.6g}: trust no figure"
            )
        return estimate._replace(error=exact)

    def _check(self, bound: Bound, worst: dict[Metric, Worst | None], misrounded: int) -> Check:
        found = (
            self._worst(peak_name(bound), bound.metric) if bound.interval else worst[bound.metric]
        )
        if bound.is_correct_rounding:
            return Check(bound, found, not misrounded)
        return Check(bound, found, found is None or found.error <= bound.limit)
