"""Triton kernels of the kinds that people write. Each takes its inputs, then its output."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def softmax(x, y, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    v = tl.load(x + at).to(tl.float32)
    e = tl.exp(v - tl.max(v, 0))
    tl.store(y + at, e / tl.sum(e, 0))


@triton.jit
def norm_gelu(x, y, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    v = tl.load(x + at).to(tl.float32)
    v = v * tl.rsqrt(tl.sum(v * v, 0) / N + 1e-6)
    tl.store(y + at, 0.5 * v * (1 + tl.erf(v * 0.70710678)))


@triton.jit
def scan(x, y, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(y + at, tl.cumsum(tl.load(x + at).to(tl.float32), 0))


@triton.jit
def sort(x, y, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(y + at, tl.sort(tl.load(x + at).to(tl.float32)))


@triton.jit
def noise(x, y, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(y + at, tl.randn(7, at))


@triton.jit
def dropout(x, y, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(y + at, tl.where(tl.rand(3, at) > 0.1, tl.load(x + at) / 0.9, 0))


@triton.jit
def transpose(x, y, N: tl.constexpr):
    base, m, n = tl.program_id(0) * N, tl.arange(0, 16), tl.arange(0, N // 16)
    tile = tl.load(x + base + m[:, None] * (N // 16) + n[None, :])
    tl.store(y + base + n[:, None] * 16 + m[None, :], tl.trans(tile))


@triton.jit
def histogram(x, y, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    bins = (tl.abs(tl.load(x + at).to(tl.float32)) * 16).to(tl.int32) % 64
    tl.store(y + at, tl.gather(tl.histogram(bins, 64), bins, 0))


@triton.jit
def special(x, y, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    v = tl.load(x + at).to(tl.float32)
    tl.store(y + at, libdevice.tan(v * 9) + libdevice.pow(tl.abs(v), v) + libdevice.lgamma(v))


@triton.jit
def logsumexp64(x, y, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    v = tl.load(x + at).to(tl.float64)
    tl.store(y + at, (v / tl.log(tl.sum(tl.exp(v), 0)) + tl.argmax(v, 0)).to(tl.float32))


@triton.jit
def _compose(a, b, c, d):
    return a * c, b * c + d


@triton.jit
def recurrence(x, y, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    v = tl.load(x + at).to(tl.float32)
    _, state = tl.associative_scan((tl.sigmoid(v), v), 0, _compose)
    tl.store(y + at, state)


@triton.jit
def layer_norm(x, y, N: tl.constexpr):
    base, part = tl.program_id(0) * N, tl.arange(0, N // 4)
    total, squares = tl.zeros((N // 4,), tl.float32), tl.zeros((N // 4,), tl.float32)
    for s in tl.range(0, N, N // 4, num_stages=3):
        v = tl.load(x + base + s + part).to(tl.float32)
        total, squares = total + v, squares + v * v
    mean = tl.sum(total, 0) / N
    scale = tl.rsqrt(tl.sum(squares, 0) / N - mean * mean + 1e-5)
    for s in range(0, N, N // 4):
        tl.store(y + base + s + part, (tl.load(x + base + s + part) - mean) * scale)


@triton.jit
def quantize(x, y, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    v = tl.load(x + at).to(tl.float32)
    scale = tl.max(tl.abs(v), 0) / 448
    tl.store(y + at, tl.div_rn(v, scale).to(tl.float8e4nv).to(tl.float32) * scale)


@triton.jit
def matmul(
    a, b, c, S: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, P: tl.constexpr
):
    m, n = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N)
    k = tl.arange(0, K)
    acc = tl.zeros((M, N), tl.float32)
    for s in range(0, S, K):
        left = tl.load(a + m[:, None] * S + s + k[None, :])
        right = tl.load(b + (s + k[:, None]) * S + n[None, :])
        acc = tl.dot(left, right, acc, input_precision=P)
    tl.store(c + m[:, None] * S + n[None, :], acc)


@triton.jit
def linear(a, b, c, size, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, T: tl.constexpr):
    """With masks, a transposed weight, and an activation. T is the accumulator's type."""
    m, n = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N)
    k = tl.arange(0, K)
    acc = tl.zeros((M, N), T)
    for s in range(0, size, K):
        left = tl.load(a + m[:, None] * size + s + k[None, :], k[None, :] < size - s, 0.0)
        right = tl.load(b + n[None, :] * size + s + k[:, None], k[:, None] < size - s, 0.0)
        acc = tl.dot(left, right, acc, out_dtype=T)
    v = acc.to(tl.float32) / 64
    tl.store(c + m[:, None] * size + n[None, :], v * tl.sigmoid(v), n[None, :] < size)


@triton.jit
def matmul_tma(a, b, c, size, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    """Persistent, with descriptors that it makes itself."""
    left = tl.make_tensor_descriptor(a, [size, size], [size, 1], [M, K])
    right = tl.make_tensor_descriptor(b, [size, size], [size, 1], [N, K])
    result = tl.make_tensor_descriptor(c, [size, size], [size, 1], [M, N])
    across = size // N
    first, step = tl.program_id(0), tl.num_programs(0)
    for tile in range(first, size // M * across, step):
        m, n = tile // across * M, tile % across * N
        acc = tl.zeros((M, N), tl.float32)
        for s in range(0, size, K):
            acc = tl.dot(left.load([m, s]), right.load([n, s]).T, acc)
        result.store([m, n], acc.to(c.dtype.element_ty))


@triton.jit
def attention(q, k, v, o, L: tl.constexpr, D: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    base = tl.program_id(1) * L * D
    m, d = tl.program_id(0) * M + tl.arange(0, M), tl.arange(0, D)
    Q = tl.load(q + base + m[:, None] * D + d[None, :])
    top, total = tl.full((M,), -1e30, tl.float32), tl.zeros((M,), tl.float32)
    acc = tl.zeros((M, D), tl.float32)
    for s in range(0, L, N):
        n = s + tl.arange(0, N)
        S = tl.dot(Q, tl.load(k + base + n[None, :] * D + d[:, None])) * 0.18
        new = tl.maximum(top, tl.max(S, 1))
        P, scale = tl.exp2(S - new[:, None]), tl.exp2(top - new)
        V = tl.load(v + base + n[:, None] * D + d[None, :])
        acc = tl.dot(P.to(Q.dtype), V, acc * scale[:, None])
        top, total = new, total * scale + tl.sum(P, 1)
    tl.store(o + base + m[:, None] * D + d[None, :], acc / total[:, None])


@triton.jit
def causal_tma(q, k, v, o, L: tl.constexpr, D: tl.constexpr, M: tl.constexpr, N: tl.constexpr):
    base, first = tl.program_id(1) * L * D, tl.program_id(0) * M
    keys = tl.make_tensor_descriptor(k + base, [L, D], [D, 1], [N, D])
    values = tl.make_tensor_descriptor(v + base, [L, D], [D, 1], [N, D])
    m, d = first + tl.arange(0, M), tl.arange(0, D)
    Q = tl.load(q + base + m[:, None] * D + d[None, :])
    top, total = tl.full((M,), -1e30, tl.float32), tl.zeros((M,), tl.float32)
    acc = tl.zeros((M, D), tl.float32)
    for s in range(0, first + M, N):
        S = tl.dot(Q, keys.load([s, 0]).T) * 0.18
        S = tl.where(m[:, None] >= s + tl.arange(0, N)[None, :], S, -1e6)
        new = tl.maximum(top, tl.max(S, 1))
        P, scale = tl.exp2(S - new[:, None]), tl.exp2(top - new)
        acc = tl.dot(P.to(Q.dtype), values.load([s, 0]), acc * scale[:, None])
        top, total = new, total * scale + tl.sum(P, 1)
    tl.store(o + base + m[:, None] * D + d[None, :], acc / total[:, None])
