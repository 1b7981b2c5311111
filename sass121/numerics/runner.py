"""What a back end does for a sweep, and the choice between the two."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from sass121.errors import MissingToolError, SassError
from sass121.numerics.function import Function
from sass121.numerics.signature import NumberType
from sass121.numerics.tally import Tally

Progress = Callable[[str, int, int], None]  # what is running, the inputs done, and all of them

# What an output holds until it is written: a NaN that no instruction makes. Where a function
# does give it, the GPU tries the others.
UNWRITTEN = (0x7FA5C3E1, 0xFF9D2B47, 0x7FE61F95)


def unwritten_mark(result: NumberType) -> int:
    return 0x7FF5C3E1 << 32 | UNWRITTEN[0] if result.width == 64 else UNWRITTEN[0]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LackingFormError(MissingToolError):
    """There is a GPU, but not one with the function's instructions."""


class Origin(NamedTuple):
    """Where results came from."""

    backend: str
    device: str
    arch: str
    code: str  # a hash of the code under test
    driver: str | None = None


class Runner(Protocol):
    name: str
    origin: Origin
    device_seconds: float | None

    def fingerprint(self) -> str | None:
        """A hash of all that a tally depends on, if tallies are slow enough to be kept."""

    def scan(self, blocks: Sequence[range]) -> Iterator[Tally]:
        """A tally for each range, in order. None crosses from one block to another."""

    def evaluate(self, *inputs: NDArray[Any]) -> NDArray[Any]:
        """The outputs for flat arrays, as `Signature.arrays` makes them."""


def open_runner(function: Function, backend: str, arch: str | None = None) -> Runner:
    """`auto` takes the GPU if there is one that runs the function, for `arch` if that is given."""
    if backend not in ("auto", "gpu", "cpu"):
        raise SassError(f"unknown backend {backend!r}: the backends are auto, gpu and cpu")
    if function.language in ("ptx", "cubin") and not arch:
        from sass121.numerics.candidate import own_arch

        arch = own_arch(function)
    if backend != "cpu":
        from sass121.numerics.gpu import GpuRunner, find_target

        try:
            place = find_target(function, arch)
        except MissingToolError:
            if backend == "gpu":
                raise
        else:
            return GpuRunner(function, *place)
    from sass121.numerics.cpu import CpuRunner

    return CpuRunner(function, arch or function.chips[0])
