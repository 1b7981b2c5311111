"""Triton's kernels, and so torch.compile's, edited on their way to the driver.

The edit is made when a kernel is loaded, and not when it is compiled. So the caches on disk hold
only what the compiler made, and can serve neither an old edit nor an edit to another process.
"""

import gc
import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from sass121.asm import assemble, disassemble
from sass121.cubin import is_binary, read_cubin
from sass121.cubin.repacking import require_same_interface
from sass121.errors import MissingToolError, SassError
from sass121.files import decode_text, read_bytes, write_atomically

_LONGEST_NAME = 200  # torch.compile's names can outgrow a file system's limit
_BEAR_ON_A_RUN = (".text.", ".nv.info.", ".nv.constant", ".nv.global", ".nv.shared.")


class TritonKernel(NamedTuple):
    name: str
    cubin: bytes

    @property
    def listing(self) -> str:
        return disassemble(self.cubin)

    @property
    def digest(self) -> str:
        """Tells apart the kernels of one name, which may differ only in data or block size."""
        digest = hashlib.sha256()
        for section in read_cubin(self.cubin).elf.sections:
            if section.name.startswith(_BEAR_ON_A_RUN):
                digest.update(section.size.to_bytes(8, "little") + section.data)
        return digest.hexdigest()[:12]


# Gives a cubin, a source or a listing, the path of one of those, or None to keep the kernel.
Editor = Callable[[TritonKernel], bytes | str | Path | None]


@contextmanager
def edit_triton_kernels(editor: Editor) -> Iterator[None]:
    """Within the block, every Triton kernel of this process passes through `editor`."""
    compiled = _compiled_kernel_class()
    load = compiled._init_handles

    def load_edited(self: Any) -> None:
        if self.module is not None:
            return
        original = self.kernel
        self.kernel = _edited(TritonKernel(self.name, original), editor)
        try:
            load(self)
        finally:
            self.kernel = original

    with ExitStack() as stack:
        if find_spec("torch"):
            stack.enter_context(_torch_loading_through_triton())
        stack.callback(_forget_loaded, compiled)
        stack.callback(setattr, compiled, "_init_handles", load)
        compiled._init_handles = load_edited
        _forget_loaded(compiled)
        yield


def listings_in(folder: str | Path) -> Editor:
    """An editor that writes each new kernel's listing there, and assembles each that it finds."""

    def editor(kernel: TritonKernel) -> Path:
        path = Path(folder, f"{kernel.name[:_LONGEST_NAME]}.{kernel.digest}.lst")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, kernel.listing)
        return path

    return editor


def _edited(kernel: TritonKernel, editor: Editor) -> bytes:
    result, original = editor(kernel), read_cubin(kernel.cubin)
    if result is None:
        return kernel.cubin
    name = str(result) if isinstance(result, Path) else f"<{kernel.name}>"
    if isinstance(result, Path):
        data = read_bytes(result)
        result = data if is_binary(data) else decode_text(data)
    if isinstance(result, str):
        result = assemble(result, original.target.name, name=name)
    if not isinstance(result, bytes):
        raise SassError(f"an editor gives bytes, text, a Path or None, not {type(result).__name__}")
    require_same_interface(original, read_cubin(result), name)
    return result


def _compiled_kernel_class() -> Any:
    if not find_spec("triton"):
        raise MissingToolError("Triton is not installed")
    compiled = import_module("triton.compiler").CompiledKernel
    if not hasattr(compiled, "_init_handles"):
        version = import_module("triton").__version__
        raise MissingToolError(f"Triton {version} loads kernels in a way that the hook cannot see")
    return compiled


def _forget_loaded(compiled: type) -> None:
    """Makes each kernel in Triton's memory load again at its next launch."""
    for kernel in gc.get_referrers(compiled):
        if type(kernel) is compiled:
            vars(kernel).update(module=None, function=None, _run=None)


@contextmanager
def _torch_loading_through_triton() -> Iterator[None]:
    """torch.compile has a loader of its own, and keeps what it has loaded."""
    config = import_module("torch._inductor.config")
    if config.cpp_wrapper:
        raise SassError("with cpp_wrapper, torch.compile loads kernels where the hook cannot see")
    loaders = ("use_static_cuda_launcher", "use_static_triton_launcher")

    def forget() -> None:
        import_module("torch._dynamo").reset()
        import_module("torch._inductor.utils").clear_caches()

    with config.patch({name: False for name in loaders if hasattr(config, name)}):
        forget()
        try:
            yield
        finally:
            forget()
