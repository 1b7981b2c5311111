"""A kernel of a cubin, run over NumPy arrays."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sass121.cubin import read_cubin
from sass121.cubin.occupancy import block_shared_bytes
from sass121.emulator.grid import Grid, Triple
from sass121.emulator.memory import Array
from sass121.emulator.registers import EmulationError
from sass121.emulator.scheduler import Scheduler
from sass121.emulator.wave import Wave, lanes_per_block
from sass121.hazards import Code, check

Shape = int | Sequence[int]

_WAVE_LANES = 1 << 15  # enough to spread the interpreter's cost, and few enough for the cache
_WAVE_BYTES = 1 << 27
_MAX_THREADS = 1024
_MAX_STACK_BYTES = 512 << 10


def launch(
    cubin: bytes,
    *arguments: Array | bytes,
    grid: Shape = 1,
    block: Shape = 1,
    kernel: str | None = None,
    shared_bytes: int = 0,
    timeout: float = 30.0,
) -> set[str]:
    """Runs a kernel, and names the units whose fitted models it used.

    An array is a buffer, which is updated in place unless there is an error; bytes are the value
    of a parameter. The time-out, in seconds, holds for each wave of blocks.
    """
    file = read_cubin(cubin)
    function = file.kernel(kernel)
    state = Grid(file, function, _triple("grid", grid), _triple("block", block), shared_bytes)
    _check_resources(state, shared_bytes)
    _check_hazards(Code.of(function, file.target))
    buffers = _pass_arguments(state, arguments)
    units: set[str] = set()
    with np.errstate(all="ignore"):
        for blocks in _waves(state):
            scheduler = Scheduler(Wave(state, blocks))
            scheduler.run(timeout)
            units |= scheduler.fitted_units
    for address, array in buffers:
        _bytes_of(array)[:] = state.memory.content(address)
    return units


def _triple(name: str, shape: Shape) -> Triple:
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not 1 <= len(sizes) <= 3 or not all(1 <= size < 2**31 for size in sizes):
        raise EmulationError(f"the {name} {shape} is not one to three sizes from 1 to 2^31 - 1")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    return x, y, z


def _check_resources(grid: Grid, shared_bytes: int) -> None:
    kernel, shared_limit = grid.kernel, block_shared_bytes(grid.target)
    for what, amount, limit in (
        ("threads in a block", math.prod(grid.block), _MAX_THREADS),
        ("threads in a block", math.prod(grid.block), math.prod(kernel.max_threads or grid.block)),
        ("bytes of dynamic shared memory", shared_bytes, shared_limit - kernel.shared_size),
        ("bytes of stack", kernel.local_size, _MAX_STACK_BYTES),
    ):
        if not 0 <= amount <= limit:
            raise EmulationError(f"{kernel.name}: {amount} {what} is outside 0 to {limit}")
    if kernel.required_threads and _triple("block", kernel.required_threads) != grid.block:
        raise EmulationError(f"{kernel.name} requires blocks of {kernel.required_threads}")


def _check_hazards(code: Code) -> None:
    """The emulator has no timing, so it would get right what the chip gets wrong."""
    errors = [finding for finding in check(code) if finding.is_error]
    if errors:
        lines = [f"{code.name} at {error.address:#x}: {error.message}" for error in errors]
        raise EmulationError("\n".join(["the emulator refuses code that fails `check`:", *lines]))


def _pass_arguments(grid: Grid, arguments: Sequence[Array | bytes]) -> list[tuple[int, Array]]:
    """Gives the address of each distinct array."""
    name, parameters = grid.kernel.name, grid.kernel.parameters
    if len(arguments) != len(parameters):
        raise EmulationError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}")
    buffers: dict[int, tuple[int, Array]] = {}
    values = []
    for number, (argument, parameter) in enumerate(zip(arguments, parameters, strict=True), 1):
        if isinstance(argument, np.ndarray):
            if id(argument) not in buffers:
                address = grid.memory.add(f"argument {number}", _bytes_of(argument))
                buffers[id(argument)] = address, argument
            argument = buffers[id(argument)][0].to_bytes(8, "little")
        if not isinstance(argument, bytes) or len(argument) != parameter.size:
            raise EmulationError(f"parameter {number} of {name} takes {parameter.size} bytes")
        values.append(argument)
    grid.set_parameters(values)
    return list(buffers.values())


def _bytes_of(array: Array) -> Array:
    if not (array.flags.c_contiguous and array.flags.writeable) or array.dtype.hasobject:
        raise EmulationError("a buffer must be a contiguous, writable array of numbers")
    return array.reshape(-1).view(np.uint8)


def _waves(grid: Grid) -> Iterator[range]:
    lanes, blocks = lanes_per_block(grid), math.prod(grid.size)
    memory = len(grid.shared_addresses) + lanes * len(grid.local_addresses)
    step = max(min(_WAVE_LANES // lanes, _WAVE_BYTES // memory), 1)
    return (range(start, min(start + step, blocks)) for start in range(0, blocks, step))
