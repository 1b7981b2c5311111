"""Hooks into other programs' compilers."""

from sass121.hooks.triton import TritonKernel, edit_triton_kernels, listings_in

__all__ = ["TritonKernel", "edit_triton_kernels", "listings_in"]
