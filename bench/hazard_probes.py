"""PTX in which instructions of every unit feed each other, so that ptxas shows its gaps.

python bench/hazard_probes.py FOLDER

This writes a cubin for each target, as input for hazard_gaps.py.
"""

import sys
from itertools import combinations_with_replacement, product
from pathlib import Path
from typing import NamedTuple

from sass121.toolkit.compilers import compile_ptx


class Shape(NamedTuple):
    name: str  # after mma.sync.aligned or mma.sp::ordered_metadata.sync.aligned
    a: int  # registers
    b: int
    d: int
    tail: str = ""  # the operands of sparse and block-scaled forms


SPARSE = ", %m, 0"
SCALED = ", %m, {0, 0}, %m, {0, 0}"
COMMON = [
    Shape("m16n8k8.row.col.f16.f16.f16.f16", 2, 1, 2),
    Shape("m16n8k8.row.col.f32.f16.f16.f32", 2, 1, 4),
    Shape("m16n8k8.row.col.f32.bf16.bf16.f32", 2, 1, 4),
    Shape("m16n8k4.row.col.f32.tf32.tf32.f32", 2, 1, 4),
    Shape("m16n8k8.row.col.f32.tf32.tf32.f32", 4, 2, 4),
    Shape("m16n8k16.row.col.f16.f16.f16.f16", 4, 2, 2),
    Shape("m16n8k16.row.col.f32.f16.f16.f32", 4, 2, 4),
    Shape("m16n8k16.row.col.f32.bf16.bf16.f32", 4, 2, 4),
    Shape("m8n8k16.row.col.s32.s8.s8.s32", 1, 1, 2),
    Shape("m16n8k16.row.col.s32.s8.s8.s32", 2, 1, 4),
    Shape("m16n8k32.row.col.s32.s8.s8.s32", 4, 2, 4),
    Shape("m16n8k16.row.col.f32.f16.f16.f32", 2, 2, 4, SPARSE),
    Shape("m16n8k32.row.col.f32.f16.f16.f32", 4, 4, 4, SPARSE),
    Shape("m16n8k8.row.col.f32.tf32.tf32.f32", 2, 2, 4, SPARSE),
    Shape("m16n8k16.row.col.f32.tf32.tf32.f32", 4, 4, 4, SPARSE),
    Shape("m16n8k32.row.col.s32.s8.s8.s32", 2, 2, 4, SPARSE),
    Shape("m16n8k64.row.col.s32.s8.s8.s32", 4, 4, 4, SPARSE),
]
SHAPES = {
    "sm_90a": [
        *COMMON,
        Shape("m8n8k128.row.col.s32.b1.b1.s32.and.popc", 1, 1, 2),
        Shape("m16n8k128.row.col.s32.b1.b1.s32.and.popc", 2, 1, 4),
        Shape("m16n8k256.row.col.s32.b1.b1.s32.and.popc", 4, 2, 4),
    ],
    "sm_121a": [
        *COMMON,
        Shape("m16n8k16.row.col.f32.e4m3.e4m3.f32", 2, 1, 4),
        Shape("m16n8k32.row.col.f32.e4m3.e4m3.f32", 4, 2, 4),
        Shape("m16n8k32.row.col.f16.e4m3.e4m3.f16", 4, 2, 2),
        Shape("m16n8k64.row.col.f32.e4m3.e4m3.f32", 4, 4, 4, SPARSE),
        Shape(
            "m16n8k32.row.col.kind::mxf8f6f4.block_scale.f32.e4m3.e4m3.f32.ue8m0", 4, 2, 4, SCALED
        ),
        Shape("m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0", 4, 2, 4, SCALED),
        Shape(
            "m16n8k128.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0",
            4,
            4,
            4,
            SPARSE + SCALED,
        ),
    ],
}
# What comes between two products: each makes the second depend on the first in another way.
LINKS = [
    "",
    "xor.b32 %d0, %d0, %m;",
    "add.f32 %d1, %d1, %m;",
    "xor.b32 %a0, %a0, %m;",
    "mov.b32 %a0, %d0; mov.b32 %a1, %d1; mov.b32 %a2, %d2; mov.b32 %a3, %d3;",
    "st.volatile.shared.b32 [%m], %d1;",
]
# Each takes %x and leaves a new %x.
STEPS = [
    "shf.l.wrap.b32 %x, %x, %m, %m;",
    "add.u32 %x, %x, %m;",
    "add.u32 %x, %x, 77;",
    "min.s32 %x, %x, %m;",
    "mad.lo.u32 %x, %x, %m, %m;",
    "mul.hi.u32 %x, %x, %m;",
    "mad.wide.u32 %w, %x, %m, %v; mov.b64 {%x, %y}, %w;",
    "mad.wide.u32 %w, %x, %m, %v; mov.b64 {%y, %x}, %w;",
    "mov.b64 %w, {%x, %y}; mad.wide.u32 %w, %m, %m, %w; mov.b64 {%x, %y}, %w;",
    "mov.b64 %w, {%y, %x}; mad.wide.u32 %w, %m, %m, %w; mov.b64 {%y, %x}, %w;",
    "mov.b64 %w, {%x, %y}; add.u64 %w, %w, %v; mov.b64 {%x, %y}, %w;",
    "mov.b64 %w, {%x, %y}; max.u64 %w, %w, %v; mov.b64 {%x, %y}, %w;",
    "mov.b64 %w, {%x, %y}; fma.rn.f64 %w, %w, %v, %v; mov.b64 {%x, %y}, %w;",
    "mov.b64 %w, {%x, %y}; cvt.rn.f32.f64 %x, %w;",
    "mov.b64 %w, %clock64; mov.b64 {%x, %y}, %w;",
    "fma.rn.f32 %x, %x, %m, %m;",
    "fma.rn.f16x2 %x, %x, %m, %m;",
    "fma.rn.bf16x2 %x, %x, %m, %m;",
    "max.f16x2 %x, %x, %m;",
    "mov.b32 {%h, _}, %x; cvt.f32.f16 %x, %h;",
    "ex2.approx.ftz.f32 %x, %x;",
    "shfl.sync.down.b32 %x, %x, 1, 31, -1;",
    "redux.sync.add.u32 %x, %x, -1;",
    "match.any.sync.b32 %x, %x, -1;",
    "ld.volatile.shared.b32 %x, [%x];",
    "mov.b64 %w, {%x, %y}; ld.volatile.global.b32 %x, [%w];",
    "mov.b64 %w, {%x, %y}; atom.add.u32 %x, [%w], %m;",
    "mov.b64 %w, {%x, %y}; cp.async.ca.shared.global [%x], [%w], 4;",
    "st.volatile.global.b32 [%p], %x;",
    "tex.1d.v4.u32.s32 {%x, %a1, %a2, %a3}, [%t, {%x}];",
]
# Each takes %x and %q, and leaves a new %q.
COMPARISONS = [
    "setp.lt.xor.s32 %q, %x, %m, %q;",
    "setp.lt.xor.f32 %q, %x, %m, %q;",
    "setp.lt.xor.f16x2 %q|%r, %x, %m, %q;",
    "setp.lt.f16x2 %q|%r, %x, %m; xor.pred %q, %q, %r;",
    "mov.b64 %w, {%x, %y}; setp.lt.xor.s64 %q, %w, %v, %q;",
    "mov.b64 %w, {%x, %y}; setp.lt.xor.f64 %q, %w, %v, %q;",
    "vote.sync.any.pred %q, %q, -1;",
]
SELECTIONS = ["selp.b32 %x, %x, %y, %q;", "@%q fma.rn.f32 %x, %x, %m, %m;"]
REPEATS = 5


def vector(name: str, count: int) -> str:
    return "{" + ", ".join(f"%{name}{n}" for n in range(count)) + "}"


def tensor_product(shape: Shape) -> str:
    opcode = "mma.sp::ordered_metadata" if shape.tail.startswith(SPARSE) else "mma"
    d = vector("d", shape.d)
    operands = f"{d}, {vector('a', shape.a)}, {vector('b', shape.b)}, {d}{shape.tail}"
    return f"{opcode}.sync.aligned.{shape.name} {operands};"


def kernel(number: int, body: str) -> str:
    """What is loaded differs by thread, which keeps the work out of the uniform datapath."""
    loads = "".join(f"ld.volatile.global.v4.b32 {vector(part, 4)}, [%p];" for part in "abd")
    return f"""
.entry probe{number}(.param .u64 texture) {{
    .reg .b32 %a<4>, %b<4>, %d<4>, %m, %x, %y; .reg .b64 %p, %t, %v, %w;
    .reg .b16 %h; .reg .pred %q, %r;
    ld.param.u64 %t, [texture]; cvt.u64.u32 %p, %laneid; {loads if "mma" in body else ""}
    ld.volatile.global.v2.b32 {{%x, %y}}, [%p]; ld.volatile.global.b64 %v, [%p];
    ld.volatile.global.b32 %m, [%p]; setp.eq.u32 %q, %m, 0;
    {body * REPEATS}
    st.global.v4.b32 [%p], {vector("d", 4) if "mma" in body else "{%x, %y, %x, %y}"};
}}"""


def compile_probes(arch: str) -> bytes:
    chains = [
        *product(map(tensor_product, SHAPES[arch]), LINKS),
        *combinations_with_replacement(STEPS, 2),
        *product(COMPARISONS, ["", *COMPARISONS], SELECTIONS),
    ]
    kernels = "".join(kernel(number, " ".join(chain)) for number, chain in enumerate(chains))
    return compile_ptx(f".version 9.0\n.target {arch}\n.address_size 64\n{kernels}", arch)


def main() -> None:
    for arch in SHAPES:
        cubin = compile_probes(arch)
        print(f"{arch}: {len(cubin):,} bytes")
        for folder in sys.argv[1:]:
            Path(folder, f"probes.{arch}.cubin").write_bytes(cubin)


if __name__ == "__main__":
    main()
