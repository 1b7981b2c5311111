"""A sweep from start to end: run the blocks, settle the accuracy, and check the parity."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sass121.errors import SassError
from sass121.isa.targets import has_run_on_silicon
from sass121.numerics.accuracy import Accuracy, Tallies, assess, count_faults
from sass121.numerics.catalog import find_function, find_shipped
from sass121.numerics.digest import DOMAIN, split
from sass121.numerics.function import Function
from sass121.numerics.journal import Journal
from sass121.numerics.parity import Parity, Run, compare, without_reference
from sass121.numerics.records import read_results, shipped_record
from sass121.numerics.report import Report, format_range
from sass121.numerics.runner import Runner, open_runner

Progress = Callable[[str, int, int], None]  # what is running, the inputs done, and all of them


def evaluate(
    function: Function | str | Path,
    inputs: ArrayLike,
    backend: str = "cpu",
    arch: str | None = None,
) -> NDArray[np.uint32]:
    """The bits of a function's results, for an array of input bits of any shape.

    An output that the function never writes comes back as the NaN 0x7fa5c3e1.
    """
    bits = np.asarray(inputs)
    if bits.dtype == np.int32:
        bits = bits.view(np.uint32)
    if bits.size and (bits.dtype.kind not in "ui" or bits.min() < 0 or bits.max() > DOMAIN[-1]):
        raise SassError("the inputs must be 32-bit patterns: pass floats as `x.view(np.uint32)`")
    runner = open_runner(without_reference(_resolve(function)), backend, arch)
    flat = np.ascontiguousarray(bits, np.uint32).reshape(-1)
    return (runner.evaluate(flat) if flat.size else flat).reshape(bits.shape)


def sweep(
    function: Function | str | Path,
    backend: str = "auto",
    inputs: range = DOMAIN,
    *,
    arch: str | None = None,
    against: Function | str | None = None,
    progress: Progress | None = None,
    journal: Journal | None = None,
) -> Report:
    """Run a function on all of `inputs` that are in its domain.

    Parity is checked `against` "cpu" or "gpu", another function, or a JSON file of results; for a
    shipped function, by default against its record. A CPU sweep resumes from `journal`.
    """
    start, function = time.perf_counter(), _resolve(function)
    job = _Job(function, inputs, progress, journal)
    runner = open_runner(function, backend, arch)
    other = job.prepare(against, runner)  # before the long run, in case it is refused
    tallies = job.scan(runner)
    report = Report(
        function,
        runner.origin,
        {block: tally["digest"] for block, tally in tallies.items()},
        count_faults(tallies, "unwritten"),
        assess(function, tallies, runner.evaluate),
        device_seconds=runner.device_seconds,
    )
    report.parity = job.check_parity(Run(runner.origin.device, report.digests, [runner]), other)
    report.notes = [*job.notes, *(report.accuracy.caveats if report.accuracy else ())]
    if runner.origin.backend == "cpu" and not has_run_on_silicon(function.chips):
        report.notes.append("not run on a chip: Hopper lacks this form, so it rests on the model")
    if not (report.accuracy or other):
        report.notes.append("only digests were taken: give a reference, or a run to compare with")
    if function.reference and report.accuracy:
        report.notes += _unbounded(function, report.accuracy)
    report.seconds = time.perf_counter() - start
    return report


def _unbounded(function: Function, accuracy: Accuracy) -> list[str]:
    """Which errors could be of any size, and fail nothing."""
    if not function.bounds:
        return ["no bound was given, so accuracy has no verdict and cannot fail"]
    may_be_tiny = any(accuracy.kinds[name].inputs for name in ("subnormal", "underflow"))
    is_relative = all(bound.metric == "relative" for bound in function.bounds)
    if may_be_tiny and is_relative and not function.flushes:
        return ["a relative bound does not judge exact values below 2^-126: a bound in ulp does"]
    return []


def _resolve(function: Function | str | Path) -> Function:
    return function if isinstance(function, Function) else find_function(str(function))


class _Job:
    def __init__(
        self, function: Function, inputs: range, progress: Progress | None, journal: Journal | None
    ) -> None:
        if inputs.step != 1:
            raise SassError(f"a sweep takes every input of a range, not a step of {inputs.step}")
        if function.bounds and not function.reference:
            raise SassError(f"{function.name} has a bound, but no reference to measure it from")
        self._blocks = [block for part in function.ranges(inputs) for block in split(part)]
        if not self._blocks:
            domain = f": its domain is {function.domain}" if function.domain else ""
            raise SassError(
                f"{function.name} has no input in the range {format_range(inputs)}{domain}"
            )
        self._function, self._progress, self._journal = function, progress, journal
        self.notes: list[str] = []

    def scan(self, runner: Runner) -> Tallies:
        journal, label = self._journal, f"{runner.name} on the {runner.origin.backend.upper()}"
        results = journal.scan(runner, self._blocks) if journal else runner.scan(self._blocks)
        tallies, done, total = {}, 0, sum(map(len, self._blocks))
        for block, tally in zip(self._blocks, results, strict=True):
            tallies[block], done = tally, done + len(block)
            if self._progress:
                self._progress(label, done, total)
        if journal and journal.resumed:
            self.notes.append(f"resumed, with {journal.resumed} of {len(tallies)} blocks done")
        return tallies

    def prepare(self, against: Function | str | None, ours: Runner) -> Run | Runner | None:
        """What the results are to be compared with."""
        function = self._function
        if against is None:
            shipped = find_shipped(function.name)
            record = shipped and shipped.path == function.path and shipped_record(function.name)
            return record.as_run() if record else None
        if against in ("cpu", "gpu"):
            if against == ours.origin.backend:
                raise SassError(f"the sweep runs on the {against}: parity needs another back end")
            arch = ours.origin.arch if against == "cpu" else None
            return open_runner(without_reference(function), str(against), arch)
        if isinstance(against, str) and against.endswith(".json"):
            return self._stored(Path(against))
        other = without_reference(_resolve(against))
        return open_runner(other, "gpu" if other.language == "cuda" else ours.origin.backend)

    def _stored(self, path: Path) -> Run:
        results = read_results(path)
        named = [result for result in results if result.function == self._function.name] or results
        if len(named) != 1:
            raise SassError(f"{path} has no single result for {self._function.name}")
        if not any(block in named[0].digests for block in self._blocks):
            raise SassError(f"{path} covers none of the same blocks: give both the same range")
        return named[0].as_run(self._function)

    def check_parity(self, ours: Run, other: Run | Runner | None) -> Parity | None:
        if other is None:
            return None
        if not isinstance(other, Run):
            tallies = self.scan(other)
            digests = {block: tally["digest"] for block, tally in tallies.items()}
            other = Run(f"{other.name} on {other.origin.device}", digests, [other])
        parity = compare(ours, other)
        if left_out := sum(map(len, self._blocks)) - (parity.inputs if parity else 0):
            self.notes.append(
                f"parity leaves out {left_out:,} inputs: a stored digest covers a whole block"
            )
        return parity
