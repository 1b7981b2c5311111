"""Sweeps on the GPU. Inputs are made, and results judged, on the device."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sass121.chip import Buffer, Device, Kernel, Module, load_assembled, open_device
from sass121.errors import MissingToolError
from sass121.isa.targets import get_target
from sass121.numerics.cuda.kernel import ROWS, THREADS, TILE, JudgeKernel
from sass121.numerics.digest import BLOCK, DOMAIN, join, split
from sass121.numerics.function import Function
from sass121.numerics.runner import UNWRITTEN, LackingFormError, Origin
from sass121.numerics.snippet import assemble_snippet, code_of
from sass121.numerics.tally import MOST_COLLECTED, Tally

_CHUNK = 1 << 27  # outputs held at once: 512 MiB
_OUTPUTS_A_THREAD = 32
_TIMEOUT = 120.0  # room for a chip whose float64 is 64 times as slow


def find_target(function: Function, arch: str | None) -> tuple[Device, str]:
    """The GPU, and the target to build the function for there."""
    device = open_device()
    chip = get_target(device.arch)
    for wanted in map(get_target, [arch] if arch else function.chips):
        if wanted.chip == chip.name or (arch and chip.name in wanted.runs_on):
            return device, wanted.name
        if wanted.tables == chip.tables and not arch:
            return device, chip.name + wanted.variant
    if arch:
        raise MissingToolError(f"the GPU is {device.arch}, and does not run {arch}")
    needed = " or ".join(function.chips)
    raise LackingFormError(f"{function.name} needs {needed}, and the GPU is {device.arch}")


class GpuRunner:
    """A snippet runs in a kernel of our assembler's, which leaves its outputs for the judge.

    CUDA code runs within the judge's own kernel, unless its outputs have to be checked one by one.
    """

    def __init__(self, function: Function, device: Device, arch: str) -> None:
        self._function, self._device, self._arch = function, device, arch
        self._snippet = assemble_snippet(function, arch) if function.language == "sass" else None
        code = self._snippet.code if self._snippet else code_of(function, arch)
        self._judges: dict[bool, tuple[JudgeKernel, Module]] = {}
        self.name = function.name
        self.origin = Origin("gpu", device.name, arch, code, device.driver_version)
        self.device_seconds: float | None = None

    def _judge(self, is_fused: bool) -> tuple[JudgeKernel, Module]:
        if is_fused not in self._judges:
            judge = JudgeKernel(self._function, is_fused)
            self._judges[is_fused] = judge, self._device.load(judge.compile(self._arch))
        return self._judges[is_fused]

    @cached_property
    def _producer(self) -> Kernel:
        if self._snippet:
            return load_assembled(self._device, self._snippet.cubin).kernel()
        return self._judge(is_fused=True)[1].kernel("apply")

    def fingerprint(self) -> None:
        return None

    def scan(self, blocks: Sequence[range]) -> Iterator[Tally]:
        tallies = self._scan(blocks, UNWRITTEN[0], _OUTPUTS_A_THREAD if self._snippet else None)
        if any(t["unwritten"] or t["judged"] != len(block) for block, t in tallies.items()):
            tallies = self._recount(blocks)
        return iter(tallies.values())

    def evaluate(self, inputs: NDArray[np.uint32]) -> NDArray[np.uint32]:
        results = np.empty_like(inputs)
        for part in split(range(len(inputs)), BLOCK):
            with (
                self._device.upload(inputs[part.start : part.stop]) as given,
                self._device.allocate(given.size) as outputs,
            ):
                _produce(self._producer, outputs, range(len(part)), UNWRITTEN[0], 1, given)
                results[part.start : part.stop] = outputs.read(np.uint32)
        return results

    def _recount(self, blocks: Sequence[range]) -> dict[range, Tally]:
        """With a thread and a mark for every output, and other marks where one may be a result."""
        tallies = self._scan(blocks, UNWRITTEN[0], 1)
        for mark in UNWRITTEN[1:]:
            if doubted := [block for block in blocks if tallies[block]["unwritten"]]:
                for block, tally in self._scan(doubted, mark, 1).items():
                    tallies[block] = min(tallies[block], tally, key=lambda t: t["unwritten"])
        return tallies

    def _scan(self, blocks: Sequence[range], mark: int, each: int | None) -> dict[range, Tally]:
        """`each` is the outputs to a thread of the producer; with None the judge is fused."""
        judge, module = self._judge(is_fused=each is None)
        device, kernel = self._device, module.kernel("judge")
        producer = self._producer if each else None  # loaded before the timing starts
        size = _CHUNK if producer else len(DOMAIN)
        chunks = [chunk for run in join(blocks) for chunk in split(run, size)]
        with (
            device.allocate(4 * max(map(len, chunks)) if producer else 0) as outputs,
            device.upload(np.zeros((ROWS, len(judge.slots)), np.uint64)) as rows,
            device.allocate(8 * ROWS * MOST_COLLECTED) as collected,
        ):

            def launch() -> None:
                for chunk in chunks:
                    if producer and each:
                        _produce(producer, outputs, chunk, mark, each)
                    first, last = chunk[0], chunk[-1]
                    tiles = last // TILE - first // TILE + 1
                    kernel.launch(tiles, THREADS, first, last, mark, outputs, rows, collected)

            self.device_seconds = (self.device_seconds or 0) + device.time(launch, _TIMEOUT)
            return judge.read(blocks, rows, collected)


def _produce(
    kernel: Kernel, outputs: Buffer, inputs: range, mark: int, each: int, given: Buffer | int = 0
) -> None:
    """A thread that writes its last output wrote the others, so only those are marked."""
    count = len(inputs)
    grid = -(-count // (THREADS * each))
    marked = min(grid * THREADS, count)
    tail = outputs.address + 4 * (count - marked)
    outputs.device.call("cuMemsetD32Async", tail, mark, marked, 0)
    kernel.launch(grid, THREADS, outputs, given, inputs.start, count, mark)
