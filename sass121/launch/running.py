"""One launch from start to end: on the GPU where there is one for it, else on the emulator."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sass121.asm import load_input
from sass121.chip.device import DEFAULT_TIMEOUT, Buffer, Device, open_device
from sass121.chip.driver import bindings
from sass121.chip.isolation import Worker, captured_output
from sass121.chip.loading import Route, kept_route, load_assembled
from sass121.chip.properties import BLOCK_LIMIT, GRID_LIMIT, Shape, dimensions
from sass121.chip.tensor_maps import encode_tensor_map
from sass121.cubin import Cubin, read_cubin
from sass121.cubin.reader import list_names
from sass121.emulator import Debugger, Finding, TensorMap, emulate
from sass121.emulator.arguments import Packed
from sass121.emulator.pace import Progress
from sass121.errors import MissingToolError, SassError, warn
from sass121.files import read_bytes
from sass121.isa.targets import DEFAULT_ARCH, Target
from sass121.launch.packing import Arguments, Value, arrays_in
from sass121.launch.sources import source_of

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
    findings: tuple[Finding, ...] = ()  # races, and reads of what was never written
    printed: str = ""  # by the kernel's printf


class _Launch(NamedTuple):
    cubin: bytes
    kernel: str
    arguments: list[Value]
    grid: tuple[int, ...]
    block: tuple[int, ...]
    cluster: tuple[int, ...] | None
    shared_bytes: int
    timeout: float | None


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
    timeout: float | None = None,
    name: str = "<source>",
    defines: Mapping[str, str | int | float] | None = None,
    cluster: Shape | None = None,
    races: bool = True,
    strict: bool = False,
    debugger: Debugger | None = None,
    progress: Progress | None = None,
) -> Run:
    """Launch a kernel from source text, a file's bytes or a path, and wait for it.

    Arrays are updated in place, and left as they were on any error. The emulator looks for
    races unless `races` is false, and `strict` makes them errors. `strict` and `debugger` choose
    the emulator.
    """
    if strict or debugger:
        if backend == "gpu" or gpu is not None:
            raise SassError("the search for races and the debugger need the emulator, not a GPU")
        backend = "cpu" if backend == "auto" else backend
    if timeout is not None and not 0 < timeout <= MAX_TIMEOUT:
        raise SassError(f"a time-out of {timeout:g} s is outside 0 to {MAX_TIMEOUT:g}")
    device, why_no_gpu = _choose_device(backend, gpu)
    if isinstance(program, Path):
        program, name = read_bytes(program), str(program)
    default = device.arch if device else DEFAULT_ARCH
    images, built = load_input(
        program, name, arch, check=True, default_arch=default, defines=defines or {}
    )
    cubins = [image.cubin for image in images if image.cubin]
    if not cubins:
        raise SassError(f"{name} holds bare words, which declare no parameters or registers")
    cubin = _choose_cubin(cubins, kernel, device)
    if device and device.arch not in cubin.target.runs_on:
        why_no_gpu = f"the code is for {cubin.target.name}, and {device.name} is {device.arch}"
        if backend == "gpu":
            raise MissingToolError(why_no_gpu)
        device = None
    function = cubin.kernel(kernel)
    declared = built.parameters.get(function.name, ()) if built else ()
    packed = Arguments(function, [parameter.type for parameter in declared], arguments)
    shape = dimensions("grid", grid, GRID_LIMIT), dimensions("block", block, BLOCK_LIMIT)
    clusters = None if cluster is None else dimensions("cluster", cluster, GRID_LIMIT)
    launch = _Launch(
        cubin.data, function.name, packed.values, *shape, clusters, shared_bytes, timeout
    )
    if device:
        patience = (timeout or DEFAULT_TIMEOUT) + _SET_UP_SECONDS
        results, done = _worker.call(
            _launch_on_gpu, launch, device.index, route or kept_route(), timeout=patience
        )
    else:
        source = source_of(built, function.name, name) if built else None
        options = {"races": races, "strict": strict, "debugger": debugger, "progress": progress}
        done = _launch_on_emulator(launch, cubin.target, source=source, **options)
        results, done = launch.arguments, done._replace(why_no_gpu=why_no_gpu)
    packed.write_back(results)
    for finding in done.findings:
        warn(finding.message)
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


def _choose_cubin(cubins: list[Cubin], kernel: str | None, device: Device | None) -> Cubin:
    """Of a library's cubins: one that has the kernel, and if possible one that the GPU runs."""
    having = [c for c in cubins if any(kernel in (None, k.name) for k in c.kernels)] or cubins
    runnable = [cubin for cubin in having if device and device.arch in cubin.target.runs_on]
    if kernel is None and len({k.name for cubin in having for k in cubin.kernels}) > 1:
        raise SassError(
            f"name one kernel: there are {list_names([k for c in having for k in c.kernels])}"
        )
    return (runnable or having)[0]


def _launch_on_emulator(launch: _Launch, target: Target, **options: Any) -> Run:
    from sass121.fp.fitted import current_model

    units, findings, printed = emulate(
        launch.cubin,
        *launch.arguments,
        grid=launch.grid,
        block=launch.block,
        kernel=launch.kernel,
        shared_bytes=launch.shared_bytes,
        cluster=launch.cluster,
        timeout=launch.timeout,
        **options,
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
        findings=findings,
        printed=printed,
    )


def _launch_on_gpu(launch: _Launch, index: int, route: Route | None) -> tuple[list[Value], Run]:
    """Runs in the child process."""
    device = open_device(index)
    module = load_assembled(device, launch.cubin, route)
    kernel = module.kernel(launch.kernel)
    for axis, size in zip(("WIDTH", "HEIGHT", "DEPTH"), launch.cluster or (), strict=False):
        key = getattr(bindings().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_{axis}")
        device.call("cuFuncSetAttribute", kernel.handle, key, size)
    arrays = {id(array): array for array in arrays_in(launch.arguments)}
    buffers = {key: device.upload(array) for key, array in arrays.items()}

    def on_device(value: Value) -> Buffer | bytes:
        if isinstance(value, TensorMap):
            return encode_tensor_map(device, value.tiling(buffers[id(value.array)].address))
        if isinstance(value, Packed):
            return value.with_addresses(lambda array: buffers[id(array)].address)
        return value if isinstance(value, bytes) else buffers[id(value)]

    values = [on_device(value) for value in launch.arguments]
    with captured_output() as printed:
        seconds = device.time(
            lambda: kernel.launch(
                launch.grid, launch.block, *values, shared_bytes=launch.shared_bytes
            ),
            launch.timeout or DEFAULT_TIMEOUT,
        )
        device.call("cuStreamSynchronize", 0)  # which is when the driver prints
    for key, array in arrays.items():
        array[...] = buffers[key].read(array.dtype).reshape(array.shape)
    done = Run(
        launch.kernel,
        read_cubin(launch.cubin).target.name,
        "gpu",
        device.name,
        module.route,
        seconds,
    )
    return launch.arguments, done._replace(printed=printed.decode(errors="replace"))
