"""PTX and CUDA source to cubins, by ptxas and nvcc."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from sass121.toolkit.programs import run_program


def compile_ptx(source: str, arch: str, options: Sequence[str] = ()) -> bytes:
    return _compile("ptxas", "source.ptx", source, [f"-arch={arch}", *options])


def compile_cuda(source: str, arch: str, options: Sequence[str] = ()) -> bytes:
    code = f"-gencode=arch={arch.replace('sm_', 'compute_')},code={arch}"
    return _compile("nvcc", "source.cu", source, ["-cubin", code, *options])


def _compile(program: str, file_name: str, source: str, options: Sequence[str]) -> bytes:
    with TemporaryDirectory(prefix="sass121-") as folder:
        Path(folder, file_name).write_text(source, encoding="utf-8")
        run_program(program, *options, file_name, "-o", "out.cubin", cwd=folder)
        return Path(folder, "out.cubin").read_bytes()
