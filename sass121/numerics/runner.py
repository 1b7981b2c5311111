"""What a back end does for a sweep, and the choice between the two."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sass121.errors import MissingToolError, SassError
from sass121.numerics.function import Function
from sass121.numerics.tally import Tally

# What an output holds until it is written: a NaN that no instruction makes. Where a function
# does give it, the GPU tries the others.
UNWRITTEN = (0x7FA5C3E1, 0xFF9D2B47, 0x7FE61F95)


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
        """A tally for each range, in order. No two lie in one block, and none crosses one."""

    def evaluate(self, inputs: NDArray[np.uint32]) -> NDArray[np.uint32]:
        """The outputs for a flat array of inputs."""


def open_runner(function: Function, backend: str, arch: str | None = None) -> Runner:
    """`auto` takes the GPU if there is one that runs the function, for `arch` if that is given."""
    if backend not in ("auto", "gpu", "cpu"):
        raise SassError(f"unknown backend {backend!r}: the backends are auto, gpu and cpu")
    if backend != "cpu":
        from sass121.numerics.gpu import GpuRunner, find_target

        try:
            place = find_target(function, arch)
        except MissingToolError:
            if backend == "gpu" or function.language == "cuda":
                raise
        else:
            return GpuRunner(function, *place)
    from sass121.numerics.cpu import CpuRunner

    return CpuRunner(function, arch or function.chips[0])
