"""Compiled code as code under test: CUDA source, PTX or a cubin, made one elementwise kernel."""

from sass121.numerics.compiled.elementwise import Elementwise
from sass121.numerics.compiled.sources import file_arch, from_cuda, from_file

__all__ = ["Elementwise", "file_arch", "from_cuda", "from_file"]
