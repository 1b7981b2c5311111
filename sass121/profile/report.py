"""A whole profile: its groups of measurements, and its report."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from sass121.chip import Device
from sass121.hazards import measured_document
from sass121.profile import arithmetic, memory, ordering
from sass121.profile.arithmetic import LeastStall
from sass121.profile.bench import Bench, Figure
from sass121.profile.operation import Operation

SAMPLES = 5
SLOW_CLOCK = 0.6  # of the rated clock; a GPU at its power limit stays above this

_Measure = Callable[[Bench], Iterable[Figure | LeastStall]]


def _measure_instructions(texts: Sequence[str], bench: Bench) -> Iterator[Figure | LeastStall]:
    for operation in [Operation(text, bench.arch) for text in texts]:
        yield from arithmetic.measure_operation(bench, operation)


MEASURES: dict[str, _Measure] = {
    "arithmetic": partial(_measure_instructions, arithmetic.INSTRUCTIONS),
    "tensor": arithmetic.measure_tensor,
    "shared": memory.measure_shared,
    "global": memory.measure_global,
    "bandwidth": memory.measure_bandwidth,
    "shuffle": partial(_measure_instructions, [arithmetic.SHUFFLE]),
    "barrier": ordering.measure_barriers,
    "launch": ordering.measure_launches,
}


@dataclass
class Profile:
    device: str
    arch: str
    rated_clock_mhz: int
    samples: int
    groups: dict[str, list[Figure]] = field(default_factory=dict)
    least_stalls: list[LeastStall] = field(default_factory=list)

    @property
    def figures(self) -> list[Figure]:
        return [figure for figures in self.groups.values() for figure in figures]

    @property
    def unsafe_stalls(self) -> list[LeastStall]:
        return [row for row in self.least_stalls if not row.is_checked]

    @property
    def warnings(self) -> list[str]:
        warnings = [
            f"{row.writer} to {row.reader} needs {row.cycles} cycles on this chip, and `check`"
            " accepts fewer: give it this profile with --latencies"
            for row in self.unsafe_stalls
        ]
        clocks = [figure.clock_mhz for figure in self.figures]
        if slow := [clock for clock in clocks if clock < SLOW_CLOCK * self.rated_clock_mhz]:
            warnings.append(
                f"the clock was as low as {min(slow):.0f} MHz, far below the rated"
                f" {self.rated_clock_mhz} MHz, during {len(slow)} of {len(clocks)} figures:"
                " check the power supply, the cooling and any clock lock"
            )
        return warnings

    def to_json(self) -> dict[str, object]:
        """Also a file of measured latencies, which `check` and `schedule` take as it is."""
        rows = [row._asdict() for row in self.least_stalls]
        return measured_document(self.arch, self.device, rows) | {
            "rated_clock_mhz": self.rated_clock_mhz,
            "samples": self.samples,
            "figures": [
                {"group": group, **figure._asdict()}
                for group, figures in self.groups.items()
                for figure in figures
            ],
            "warnings": self.warnings,
        }


def profile(
    device: Device,
    groups: Sequence[str] = (),
    instructions: Sequence[str] = (),
    samples: int = SAMPLES,
) -> Profile:
    """Measure the named groups and the given instructions; with neither, every group."""
    chosen = {name: MEASURES[name] for name in groups or ([] if instructions else MEASURES)}
    if instructions:
        chosen = {"instructions": partial(_measure_instructions, instructions), **chosen}
    bench = Bench(device, samples)
    report = Profile(device.name, device.arch, device.limits.clock_hz // 10**6, samples)
    for name, measure in chosen.items():
        for result in measure(bench):
            if isinstance(result, LeastStall):
                report.least_stalls.append(result)
            else:
                report.groups.setdefault(name, []).append(result)
    return report
