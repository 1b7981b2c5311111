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
        if wanted.number == chip.number:
            return device, wanted.name
        if wanted.tables == chip.tables and not arch:
            return device, chip.name + wanted.name.removeprefix(f"sm_{wanted.number}")
    if arch:
        raise MissingToolError(f"the GPU is {device.arch}, and does not run {arch}")
    needed = " or ".join(function.chips)
    raise LackingFormError(f"{function.name} needs {needed}, and the GPU is {device.arch}")


def _blocks_for(count: int, each: int) -> int:
    return -(-count // each)


class GpuRunner:
    """A snippet runs in a kernel of our assembler's, which leaves its outputs for the judge."""

    def __init__(self, function: Function, device: Device, arch: str) -> None:
        self._function, self._device, self._arch = function, device, arch
        self._producer: Kernel | None = None
        self.device_seconds: float | None = 0.0
        if function.language == "sass":
            snippet = assemble_snippet(function, arch)
            self._producer, code = load_assembled(device, snippet.cubin).kernel(), snippet.code
        else:
            code = code_of(function, arch)
        self.name = function.name
        self.origin = Origin("gpu", device.name, arch, code, device.driver_version)

    @cached_property
    def _judge(self) -> JudgeKernel:
        return JudgeKernel(self._function)

    @cached_property
    def _module(self) -> Module:
        return self._device.load(self._judge.compile(self._arch))

    def fingerprint(self) -> None:
        return None

    def scan(self, blocks: Sequence[range]) -> Iterator[Tally]:
        tallies = self._scan(blocks, UNWRITTEN[0], _OUTPUTS_A_THREAD)
        if any(tally["unwritten"] for tally in tallies.values()):
            tallies = self._recount(blocks)
        return iter(tallies.values())

    def _recount(self, blocks: Sequence[range]) -> dict[range, Tally]:
        """With a thread and a mark for every output, and other marks where one may be a result."""
        tallies = self._scan(blocks, UNWRITTEN[0], 1)
        for mark in UNWRITTEN[1:]:
            doubted = [block for block in blocks if tallies[block]["unwritten"]]
            for block, tally in self._scan(doubted, mark, 1).items():
                tallies[block] = min(tallies[block], tally, key=lambda each: each["unwritten"])
        return tallies

    def evaluate(self, inputs: NDArray[np.uint32]) -> NDArray[np.uint32]:
        outputs = np.empty_like(inputs)
        for part in split(range(len(inputs)), BLOCK):
            outputs[part.start : part.stop] = self._evaluate(inputs[part.start : part.stop])
        return outputs

    def _evaluate(self, inputs: NDArray[np.uint32]) -> NDArray[np.uint32]:
        count = len(inputs)
        with self._device.upload(inputs) as values:
            if not self._producer:
                apply = self._module.kernel("apply")
                apply.launch(_blocks_for(count, THREADS), THREADS, values, count)
                return values.read(np.uint32)
            with self._device.allocate(inputs.nbytes) as outputs:
                self._produce(outputs, range(count), UNWRITTEN[0], 1, values)
                return outputs.read(np.uint32)

    def _produce(
        self, outputs: Buffer, inputs: range, mark: int, each: int, given: Buffer | int = 0
    ) -> None:
        """A thread that writes its last output wrote the others, so only those are marked."""
        assert self._producer
        count = len(inputs)
        grid = _blocks_for(count, THREADS * each)
        marked = min(grid * THREADS, count)
        tail = outputs.address + 4 * (count - marked)
        self._device.call("cuMemsetD32Async", tail, mark, marked, 0)
        self._producer.launch(grid, THREADS, outputs, given, inputs.start, count, mark)

    def _scan(self, blocks: Sequence[range], mark: int, each: int) -> dict[range, Tally]:
        if not blocks:
            return {}
        device, judge, kernel = self._device, self._judge, self._module.kernel("judge")
        size = _CHUNK if self._producer else len(DOMAIN)
        chunks = [chunk for run in join(blocks) for chunk in split(run, size)]
        with (
            device.allocate(4 * max(map(len, chunks)) if self._producer else 0) as outputs,
            device.upload(np.zeros((ROWS, len(judge.slots)), np.uint64)) as rows,
            device.allocate(8 * ROWS * MOST_COLLECTED) as collected,
        ):

            def launch() -> None:
                for chunk in chunks:
                    if self._producer:
                        self._produce(outputs, chunk, mark, each)
                    tiles = chunk[-1] // TILE - chunk[0] // TILE + 1
                    ends = chunk[0], chunk[-1]
                    kernel.launch(tiles, THREADS, *ends, mark, outputs, rows, collected)

            self.device_seconds = (self.device_seconds or 0) + device.time(launch, _TIMEOUT)
            table = rows.read(np.uint64).reshape(ROWS, -1)
            columns = collected.read(np.uint64, ROWS * judge.count_collected(table)).reshape(
                -1, ROWS
            )
        numbers = {block: block.start // BLOCK for block in blocks}
        return {b: judge.read(table[n].tolist(), columns[:, n]) for b, n in numbers.items()}
