"""One launch from start to end: on the GPU where there is one for it, else on the emulator."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sass121.chip.device import DEFAULT_TIMEOUT, Buffer, Device, open_device
from sass121.chip.isolation import Worker
from sass121.chip.loading import Route, load_assembled
from sass121.chip.parameters import SCALAR_TYPES, pack_number, pack_scalar
from sass121.chip.properties import BLOCK_LIMIT, GRID_LIMIT, Shape, dimensions
from sass121.cubin import Cubin, Function, is_binary, load, read_cubin
from sass121.cubin.reader import list_names
from sass121.errors import MissingToolError, SassError
from sass121.files import decode_text, read_bytes
from sass121.isa.targets import DEFAULT_ARCH, Target

Backend = Literal["auto", "gpu", "cpu"]
_Argument = NDArray[Any] | bytes

MAX_TIMEOUT = 86_400.0
_POINTER_BYTES = 8
_SET_UP_SECONDS = 120.0  # beyond the kernel's own time: the driver's start, the canary and copies

_worker = Worker()


class Run(NamedTuple):
    """Where a kernel ran."""

    kernel: str
    arch: str
    backend: Literal["gpu", "cpu"]
    device: str
    route: str | None = None  # how the GPU loaded it
    seconds: float | None = None  # of device time
    fitted_units: tuple[str, ...] = ()  # those that the emulator has from a fitted model
    fitted_on: str | None = None
    why_no_gpu: str | None = None


class _Launch(NamedTuple):
    cubin: bytes
    kernel: str
    arguments: list[_Argument]
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    timeout: float


def run(
    program: str | bytes | Path,
    *arguments: object,
    grid: Shape = 1,
    block: Shape = 32,
    kernel: str | None = None,
    shared_bytes: int = 0,
    backend: Backend = "auto",
    arch: str | None = None,
    gpu: int | None = None,
    route: Route | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    name: str = "<source>",
) -> Run:
    """Launch a kernel from source text, a file's bytes or a path, and wait for it.

    Arrays are updated in place, and left as they were on any error.
    """
    if not 0 < timeout <= MAX_TIMEOUT:
        raise SassError(f"a time-out of {timeout:g} s is outside 0 to {MAX_TIMEOUT:g}")
    device, why_no_gpu = _choose_device(backend, gpu)
    cubins, types = _cubins(program, name, arch, device.arch if device else DEFAULT_ARCH)
    cubin = _choose_cubin(cubins, kernel, device)
    if device and device.arch not in cubin.target.runs_on:
        why_no_gpu = f"the code is for {cubin.target.name}, and {device.name} is {device.arch}"
        if backend == "gpu":
            raise MissingToolError(why_no_gpu)
        device = None
    function = cubin.kernel(kernel)
    packed = _pack(function, types.get(function.name, ()), arguments)
    shape = dimensions("grid", grid, GRID_LIMIT), dimensions("block", block, BLOCK_LIMIT)
    launch = _Launch(cubin.data, function.name, packed, *shape, shared_bytes, timeout)
    if device:
        results, used_route, seconds = _worker.call(
            _launch_on_gpu, launch, device.index, route, timeout=timeout + _SET_UP_SECONDS
        )
        done = Run(function.name, cubin.target.name, "gpu", device.name, used_route, seconds)
    else:
        results, done = launch.arguments, _launch_on_emulator(launch, cubin.target, why_no_gpu)
    _write_back(arguments, results)
    return done


def _choose_device(backend: Backend, index: int | None) -> tuple[Device | None, str | None]:
    if backend not in ("auto", "gpu", "cpu"):
        raise SassError(f"unknown backend {backend!r}: the backends are auto, gpu and cpu")
    try:
        return None if backend == "cpu" else open_device(index), None
    except MissingToolError as reason:
        if backend == "gpu" or index is not None:
            raise
        return None, str(reason)


def _cubins(
    program: str | bytes | Path, name: str, arch: str | None, default: str
) -> tuple[list[Cubin], Mapping[str, Sequence[str]]]:
    """The cubins, and the types of each kernel's parameters where a source declares them."""
    if isinstance(program, Path):
        program, name = read_bytes(program), str(program)
    if isinstance(program, bytes) and is_binary(program):
        cubins = [image.cubin for image in load(program, name, arch) if image.cubin]
        if not cubins:
            raise SassError(f"{name} holds bare words, which declare no parameters or registers")
        return cubins, {}
    from sass121.asm import build

    source = program if isinstance(program, str) else decode_text(program)
    built = build(source, arch, name=name, default_arch=default)
    types = {name: [p.type for p in declared] for name, declared in built.parameters.items()}
    return [read_cubin(built.cubin)], types


def _choose_cubin(cubins: list[Cubin], kernel: str | None, device: Device | None) -> Cubin:
    """Of a library's cubins: one that has the kernel, and if possible one that the GPU runs."""
    having = [c for c in cubins if any(kernel in (None, k.name) for k in c.kernels)] or cubins
    runnable = [cubin for cubin in having if device and device.arch in cubin.target.runs_on]
    if kernel is None and len({k.name for cubin in having for k in cubin.kernels}) > 1:
        raise SassError(
            f"name one kernel: there are {list_names([k for c in having for k in c.kernels])}"
        )
    return (runnable or having)[0]


def _pack(function: Function, types: Sequence[str], arguments: Sequence[object]) -> list[_Argument]:
    """Scalars as bytes, and one private copy of each array, however often it is passed."""
    sizes = [parameter.size for parameter in function.parameters]
    if len(arguments) != len(sizes):
        raise SassError(f"{function.name} takes {len(sizes)} arguments, not {len(arguments)}")
    copies: dict[int, NDArray[Any]] = {}
    packed: list[_Argument] = []
    for number, (argument, size) in enumerate(zip(arguments, sizes, strict=True), 1):
        name = f"parameter {number} of {function.name}"
        dtype = SCALAR_TYPES.get(types[number - 1]) if types else None
        if isinstance(argument, np.ndarray):
            _check_array(argument, size, name)
            packed.append(copies.setdefault(id(argument), np.array(argument, order="C")))
        elif dtype is not None and isinstance(argument, int | float):
            packed.append(pack_number(argument, dtype, name))
        else:
            packed.append(pack_scalar(argument, size, name))
    return packed


def _check_array(array: NDArray[Any], size: int, name: str) -> None:
    if size != _POINTER_BYTES:
        raise SassError(f"{name} takes {size} bytes, so it is no pointer to an array")
    if array.dtype.hasobject or not array.dtype.isnative:
        raise SassError(f"{name} needs little-endian data, and its array is {array.dtype}")


def _write_back(arguments: Sequence[object], results: Sequence[_Argument]) -> None:
    changed = [
        (array, result)
        for array, result in zip(arguments, results, strict=True)
        if isinstance(array, np.ndarray)
        and isinstance(result, np.ndarray)
        and array.tobytes() != result.tobytes()
    ]
    if not all(array.flags.writeable for array, _ in changed):
        raise SassError("the kernel wrote to an array that is read-only")
    for array, result in changed:
        array[...] = result


def _launch_on_emulator(launch: _Launch, target: Target, why_no_gpu: str | None) -> Run:
    from sass121 import emulator
    from sass121.fp.fitted import current_model

    units = emulator.launch(
        launch.cubin,
        *launch.arguments,
        grid=launch.grid,
        block=launch.block,
        kernel=launch.kernel,
        shared_bytes=launch.shared_bytes,
        timeout=launch.timeout,
    )
    return Run(
        launch.kernel,
        target.name,
        "cpu",
        "emulator",
        fitted_units=tuple(sorted(units)),
        fitted_on=current_model().origin if units else None,
        why_no_gpu=why_no_gpu,
    )


def _launch_on_gpu(
    launch: _Launch, index: int, route: Route | None
) -> tuple[list[_Argument], str, float]:
    """Runs in the child process."""
    device = open_device(index)
    module = load_assembled(device, launch.cubin, route)
    kernel = module.kernel(launch.kernel)
    arrays = {id(a): a for a in launch.arguments if isinstance(a, np.ndarray)}
    buffers = {key: device.upload(array) for key, array in arrays.items()}
    values: list[Buffer | bytes] = [
        a if isinstance(a, bytes) else buffers[id(a)] for a in launch.arguments
    ]
    seconds = device.time(
        lambda: kernel.launch(launch.grid, launch.block, *values, shared_bytes=launch.shared_bytes),
        launch.timeout,
    )
    for key, array in arrays.items():
        array[...] = buffers[key].read(array.dtype).reshape(array.shape)
    return launch.arguments, module.route, seconds
