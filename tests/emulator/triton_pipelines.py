"""Triton's matmuls that are fed by tensor copies, and its attention."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

TILE, DEPTH, WARPS = 32, 64, 2


@triton.jit
def with_maps(a, b, c, K, T: tl.constexpr, D: tl.constexpr):
    """B has K as its last axis."""
    m, n = tl.program_id(0) * T, tl.program_id(1) * T
    total = tl.zeros((T, T), tl.float32)
    for k in range(0, K, D):
        total = tl.dot(a.load([m, k]), b.load([n, k]).T, total)
    c.store([m, n], total)


@triton.jit
def making_maps(a, b, c, M, N, K, T: tl.constexpr, D: tl.constexpr):
    of_a = tl.make_tensor_descriptor(a, [M, K], [K, 1], [T, D])
    of_b = tl.make_tensor_descriptor(b, [N, K], [K, 1], [T, D])
    with_maps(of_a, of_b, tl.make_tensor_descriptor(c, [M, N], [N, 1], [T, T]), K, T, D)


@triton.jit
def attention(q, k, v, out, L, T: tl.constexpr, D: tl.constexpr):
    """Causal, with a running softmax."""
    m, d = tl.program_id(0) * T + tl.arange(0, T), tl.arange(0, D)
    queries = tl.load(q + m[:, None] * D + d[None, :])
    top, total = tl.full((T,), -1e30, tl.float32), tl.zeros((T,), tl.float32)
    sums = tl.zeros((T, D), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * T, T):
        n = start + tl.arange(0, T)
        keys = tl.load(k + n[None, :] * D + d[:, None], n[None, :] < L, 0.0)
        scores = tl.where(m[:, None] >= n[None, :], tl.dot(queries, keys) * 0.125, -1e30)
        new = tl.maximum(top, tl.max(scores, 1))
        weights, scale = tl.exp(scores - new[:, None]), tl.exp(top - new)
        values = tl.load(v + n[:, None] * D + d[None, :], n[:, None] < L, 0.0)
        sums = tl.dot(weights.to(tl.float16), values, sums * scale[:, None])
        top, total = new, total * scale + tl.sum(weights, 1)
    tl.store(out + m[:, None] * D + d[None, :], sums / total[:, None])


def compile_kernel(kernel, types, capability=121):
    constants = {"T": TILE, "D": DEPTH}
    signature = dict(zip(kernel.arg_names, types, strict=False)) | {
        "T": "constexpr",
        "D": "constexpr",
    }
    aligned = {(n,): [["tt.divisibility", 16]] for n, type in enumerate(types) if type[0] == "*"}
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    options = {"num_warps": WARPS, "num_stages": 3}
    return triton.compile(source, GPUTarget("cuda", capability, 32), options)
