"""Triton's narrow matmuls, compiled for sm_121 with no GPU."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

TILE, DEPTH = 32, 128


@triton.jit
def plain(a, b, c, N: tl.constexpr, K: tl.constexpr, T: tl.constexpr, D: tl.constexpr):
    m, n = tl.program_id(0) * T + tl.arange(0, T), tl.program_id(1) * T + tl.arange(0, T)
    total = tl.zeros((T, T), tl.float32)
    for start in range(0, K, D):
        k = start + tl.arange(0, D)
        x, y = tl.load(a + m[:, None] * K + k[None, :]), tl.load(b + k[:, None] * N + n[None, :])
        total = tl.dot(x, y, total)
    tl.store(c + m[:, None] * N + n[None, :], total)


@triton.jit
def scaled(
    a, b, scale_a, scale_b, c,
    N: tl.constexpr, K: tl.constexpr, T: tl.constexpr, D: tl.constexpr,
    TYPE: tl.constexpr, PACKED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """B and its scales have K as their last axis, as A and its scales have."""
    m, n = tl.program_id(0) * T + tl.arange(0, T), tl.program_id(1) * T + tl.arange(0, T)
    total = tl.zeros((T, T), tl.float32)
    for start in range(0, K, D):
        k, block = (
            start // PACKED + tl.arange(0, D // PACKED),
            start // BLOCK + tl.arange(0, D // BLOCK),
        )
        x = tl.load(a + m[:, None] * (K // PACKED) + k[None, :])
        y = tl.load(b + n[None, :] * (K // PACKED) + k[:, None])
        of_x = tl.load(scale_a + m[:, None] * (K // BLOCK) + block[None, :])
        of_y = tl.load(scale_b + n[:, None] * (K // BLOCK) + block[None, :])
        total = tl.dot_scaled(x, of_x, TYPE, y, of_y, TYPE, total)
    tl.store(c + m[:, None] * N + n[None, :], total)


def compile_kernel(kernel, pointers, capability=121, **constants):
    constants |= {"T": TILE, "D": DEPTH}
    types = dict(zip(kernel.arg_names, pointers, strict=False)) | dict.fromkeys(
        constants, "constexpr"
    )
    aligned = {(n,): [["tt.divisibility", 16]] for n in range(len(pointers))}
    source = triton.compiler.ASTSource(kernel, types, constants, aligned)
    return triton.compile(
        source, GPUTarget("cuda", capability, 32), {"num_warps": 2, "num_stages": 2}
    )
