// D = A B + D on four accumulators, of a type that the constraint `kind` names.
#define MMA(shape, kind, d, a, b)                                                             \
    asm volatile("mma.sync.aligned." shape " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
                 : kind(d[0]), kind(d[1]), kind(d[2]), kind(d[3])                             \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

#define FRAGMENTS                                                                              \
    u32 a[4] = {to_halves(WORD(0)), to_halves(WORD(1)), to_halves(WORD(2)), to_halves(WORD(3))}; \
    u32 b[2] = {to_halves(WORD(4)), to_halves(WORD(5))}

// Three products in a chain, then one whose operand comes from their result.
#define MMA_KERNEL(name, shape, type, kind)              \
    KERNEL(name) {                                       \
        FRAGMENTS;                                       \
        type d[4] = {};                                  \
        for (int i = 0; i < 3; i++) MMA(shape, kind, d, a, b); \
        b[0] = to_halves(fold(d[3]));                    \
        MMA(shape, kind, d, a, b);                       \
        RESULT(d[0], d[1] + d[0], d[2], d[3]);           \
    }

MMA_KERNEL(tensor_f16, "m16n8k16.row.col.f32.f16.f16.f32", float, "+f")
MMA_KERNEL(tensor_bf16, "m16n8k16.row.col.f32.bf16.bf16.f32", float, "+f")
MMA_KERNEL(tensor_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32", float, "+f")
MMA_KERNEL(tensor_int8, "m16n8k32.row.col.s32.s8.s8.s32", int, "+r")
MMA_KERNEL(tensor_fp8, "m16n8k32.row.col.f32.e4m3.e4m3.f32", float, "+f")

KERNEL(tensor_small) {
    FRAGMENTS;
    u32 d[2] = {};
    for (int i = 0; i < 3; i++) {
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3}, {%4}, {%0,%1};"
                     : "+r"(d[0]), "+r"(d[1]) : "r"(a[i]), "r"(a[i + 1]), "r"(b[0]));
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(b[1]) : "r"(d[0]));
    }
    RESULT(d[0], d[1], b[1], 0);
}

KERNEL(tensor_f64) {
    double a = to_double(LONG(0)), b = to_double(LONG(1)), d[2] = {};
    for (int i = 0; i < 3; i++) {
        asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                     : "+d"(d[0]), "+d"(d[1]) : "d"(a), "d"(b));
        if (i) a = d[1] * 0.125;
    }
    RESULT(d[0], d[1], 0, 0);
}

KERNEL(tensor_tiles) {
    __shared__ uint4 rows[256];
    FRAGMENTS;
    float d[4][4] = {};
    rows[TID] = make_uint4(a[0], a[1], a[2], a[3]);
    __syncthreads();
#pragma unroll 1
    for (u32 k = 0; k < 4 + (n >> 30); k++)
#pragma unroll
        for (int tile = 0; tile < 4; tile++) {
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                         : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                         : "r"(shared_address(&rows[(k * 64 + tile * 32 + LANE) & 255])));
            MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f", d[tile], a, b);
        }
    RESULT(d[0][0] + d[0][3], d[1][1] * d[1][0], d[2][2], d[3][3] - d[3][2]);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
KERNEL(tensor_warpgroup) {
    __shared__ __align__(128) u32 matrix[256];
    FRAGMENTS;
    float d[4] = {};
    matrix[TID] = b[0];
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    u64 descriptor = shared_address(matrix) >> 4 | 8ull << 16 | 16ull << 32;
    asm volatile("wgmma.fence.sync.aligned;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]));
    for (int i = 0; i < 2; i++)
        asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, {%4,%5,%6,%7}, %8, 1, 1, 1, 0;"
                     : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor + 16 * i));
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) :: "memory");
    RESULT(d[0] * 2, d[1], d[2] + d[0], d[3]);
}
#endif
