"""One launch from start to end: on the GPU where there is one for it, else on the emulator."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from sass121.chip.device import DEFAULT_TIMEOUT, Buffer, Device, open_device
from sass121.chip.isolation import Worker
from sass121.chip.loading import Route, load_assembled
from sass121.chip.properties import BLOCK_LIMIT, GRID_LIMIT, Shape, dimensions
from sass121.cubin import Cubin, is_binary, load, read_cubin
from sass121.cubin.reader import list_names
from sass121.errors import MissingToolError, SassError
from sass121.files import decode_text, read_bytes
from sass121.isa.targets import DEFAULT_ARCH, Target
from sass121.launch.packing import Arguments, Value, arrays_in

Backend = Literal["auto", "gpu", "cpu"]

MAX_TIMEOUT = 86_400.0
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
    reported_units: tuple[str, ...] = ()  # those whose model rests on others' reports instead


class _Launch(NamedTuple):
    cubin: bytes
    kernel: str
    arguments: list[Value]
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
    packed = Arguments(function, types.get(function.name, ()), arguments)
    shape = dimensions("grid", grid, GRID_LIMIT), dimensions("block", block, BLOCK_LIMIT)
    launch = _Launch(cubin.data, function.name, packed.values, *shape, shared_bytes, timeout)
    if device:
        results, used_route, seconds = _worker.call(
            _launch_on_gpu, launch, device.index, route, timeout=timeout + _SET_UP_SECONDS
        )
        done = Run(function.name, cubin.target.name, "gpu", device.name, used_route, seconds)
    else:
        results, done = launch.arguments, _launch_on_emulator(launch, cubin.target, why_no_gpu)
    packed.write_back(results)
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
    fitted = sorted(units.difference(current_model().reported))
    return Run(
        launch.kernel,
        target.name,
        "cpu",
        "emulator",
        fitted_units=tuple(fitted),
        fitted_on=current_model().origin if fitted else None,
        reported_units=tuple(sorted(units.difference(fitted))),
        why_no_gpu=why_no_gpu,
    )


def _launch_on_gpu(
    launch: _Launch, index: int, route: Route | None
) -> tuple[list[Value], str, float]:
    """Runs in the child process."""
    device = open_device(index)
    module = load_assembled(device, launch.cubin, route)
    kernel = module.kernel(launch.kernel)
    arrays = {id(array): array for array in arrays_in(launch.arguments)}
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
