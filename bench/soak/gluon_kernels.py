"""A warp-specialised product, in Triton's Gluon dialect.

On Hopper, Triton 3.6's automatic `warp_specialize=True` gave kernels whose results varied as ptxas
compiled them, and that hung with descriptors from the host. Nothing can be judged by those.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma, warpgroup_mma


@gluon.jit
def _fetch(a, b, left, right, empty, ready, m, n, size):
    K: gl.constexpr = a.block_type.shape[1]
    STAGES: gl.constexpr = left.type.shape[0]
    for step in range(size // K):
        stage, phase = step % STAGES, step // STAGES & 1
        mbarrier.wait(empty.index(stage), phase ^ 1)
        arrival = ready.index(stage)
        mbarrier.expect(arrival, a.block_type.nbytes + b.block_type.nbytes)
        tma.async_copy_global_to_shared(a, [m, step * K], arrival, left.index(stage))
        tma.async_copy_global_to_shared(b, [step * K, n], arrival, right.index(stage))


@gluon.jit
def _multiply(c, left, right, empty, ready, m, n, size):
    STAGES: gl.constexpr = left.type.shape[0]
    M: gl.constexpr = left.type.shape[1]
    K: gl.constexpr = left.type.shape[2]
    N: gl.constexpr = right.type.shape[2]
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [M // 16, 1], [16, N, 16])
    acc = gl.zeros((M, N), gl.float32, layout)
    for step in range(size // K):
        stage, phase = step % STAGES, step // STAGES & 1
        mbarrier.wait(ready.index(stage), phase)
        acc = warpgroup_mma(left.index(stage), right.index(stage), acc)
        gl.thread_barrier()
        mbarrier.arrive(empty.index(stage), count=1)
    rows = m + gl.arange(0, M, gl.SliceLayout(1, layout))
    columns = n + gl.arange(0, N, gl.SliceLayout(0, layout))
    gl.store(c + rows[:, None] * size + columns[None, :], acc.to(c.dtype.element_ty))


@gluon.jit
def matmul_specialized(a, b, c, size, STAGES: gl.constexpr):
    """One warp fetches tiles through the descriptors `a` and `b`, and the others multiply them."""
    m, n = gl.program_id(0) * a.block_type.shape[0], gl.program_id(1) * b.block_type.shape[1]
    left = gl.allocate_shared_memory(a.dtype, [STAGES] + a.block_type.shape, a.layout)  # noqa: RUF005
    right = gl.allocate_shared_memory(b.dtype, [STAGES] + b.block_type.shape, b.layout)  # noqa: RUF005
    empty = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    ready = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(STAGES):
        mbarrier.init(empty.index(stage), count=1)
        mbarrier.init(ready.index(stage), count=1)
    gl.warp_specialize(
        [
            (_multiply, (c, left, right, empty, ready, m, n, size)),
            (_fetch, (a, b, left, right, empty, ready, m, n, size)),
        ],
        [1],
        [40],
    )
