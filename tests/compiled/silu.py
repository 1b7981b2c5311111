"""SiLU as people write it in Triton."""

import triton
import triton.language as tl


@triton.jit
def silu(inputs, outputs, count, tile: tl.constexpr):
    offsets = tl.program_id(0) * tile + tl.arange(0, tile)
    x = tl.load(inputs + offsets, mask=offsets < count)
    wide = x.to(tl.float32)
    tl.store(outputs + offsets, (wide * tl.sigmoid(wide)).to(x.dtype), mask=offsets < count)
