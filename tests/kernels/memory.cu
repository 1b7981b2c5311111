__constant__ u32 primes[16] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53};

KERNEL(pointer_chase) {
    u32 x = GID, y = WORD(0);
#pragma unroll
    for (int i = 0; i < 6; i++) x = AT(x), y ^= AT(y + x);
    RESULT(x, y, 0, 0);
}

KERNEL(many_loads) {
    u32 words[24], sum = 0;
#pragma unroll
    for (int i = 0; i < 24; i++) words[i] = WORD(i);
#pragma unroll
    for (int i = 0; i < 24; i++) sum = sum * words[23 - i] + words[i];
    RESULT(sum, words[0], words[11], words[23]);
}

KERNEL(load_widths) {
    u32 x = WORD(0);
    uint4 quad = ((const uint4 *)in)[x & (n / 4 - 1)];
    u64 pair = ((const u64 *)in)[quad.y & (n / 2 - 1)];
    RESULT(quad.x + quad.z * quad.w, pair, ((const short *)in)[x % n], ((const u8 *)in)[quad.x % n]);
}

KERNEL(narrow_stores) {
    u32 x = WORD(0);
#pragma unroll
    for (int i = 0; i < 16; i++) ((volatile u8 *)out)[16 * GID + i] = x = mix(x);
}

KERNEL(guarded_loads) {
    u32 x = WORD(0), y = 1, z = 2;
#pragma unroll
    for (int i = 0; i < 6; i++) {
        if (x >> i & 1) y = AT(z + i); else z = AT(y * 3);
        x ^= y + z << 8;
    }
    RESULT(x, y, z, 0);
}

KERNEL(local_array) {
    u32 table[32], x = WORD(0);
    for (int i = 0; i < 32; i++) table[i] = x = mix(x);
    for (int i = 0; i < 10; i++) table[x & 31] += x, x ^= table[x >> 9 & 31];
    RESULT(x, table[x & 31], table[0], 0);
}

KERNEL(constant_table) {
    u32 x = WORD(0);
#pragma unroll
    for (int i = 0; i < 5; i++) x = x * primes[x >> 7 & 15] + primes[blockIdx.x + i & 15];
    RESULT(x, primes[x & 15], 0, 0);
}

KERNEL(generic_addresses) {
    __shared__ u32 tile[256];
    tile[TID] = WORD(0);
    __syncthreads();
    u32 x = WORD(1);
    const u32 *volatile table = x & 1 ? tile : in;
    RESULT(table[x >> 1 & 255], table[x >> 9 & 255], 0, 0);
}

KERNEL(transpose) {
    __shared__ u32 tile[4][16][17];
    for (int i = 0; i < 4; i++) tile[i][TID / 16][TID % 16] = WORD(i);
    __syncthreads();
    u32 row = TID % 16, column = TID / 16;
    RESULT(tile[0][row][column], tile[1][row][column], tile[2][row][column], tile[3][row][column]);
}

KERNEL(bitonic_sort) {
    __shared__ u32 keys[256];
    keys[TID] = WORD(0);
    for (u32 size = 2; size <= 256; size *= 2)
        for (u32 stride = size / 2; stride; stride /= 2) {
            __syncthreads();
            u32 other = TID ^ stride, a = keys[TID], b = keys[other];
            __syncthreads();
            if (other > TID && (a > b) == !(TID & size)) keys[TID] = b, keys[other] = a;
        }
    __syncthreads();
    RESULT(keys[TID], 0, 0, 0);
}

KERNEL(tiled_product) {
    __shared__ float4 a[256], b[256];
    float sums[4] = {};
#pragma unroll 1
    for (int tile = 0; tile < 3; tile++) {
        float x = to_float(WORD(tile)), y = to_float(WORD(tile + 9));
        a[TID] = make_float4(x, y, x * y, x + y), b[TID] = make_float4(y, -x, x - y, 1);
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 8; k++) {
            float4 p = a[TID / 16 * 16 + k], q = b[k * 16 + TID % 16];
            sums[0] += p.x * q.x + p.y * q.z, sums[1] += p.x * q.y + p.y * q.w;
            sums[2] += p.z * q.x + p.w * q.z, sums[3] += p.z * q.y + p.w * q.w;
        }
        __syncthreads();
    }
    RESULT(sums[0], sums[1], sums[2], sums[3]);
}

KERNEL(histogram) {
    __shared__ u32 bins[256], largest[256];
    __shared__ u64 totals[256];
    bins[TID] = largest[TID] = totals[TID] = 0;
    __syncthreads();
    for (int i = 0; i < 4; i++) {
        u32 x = WORD(i);
        atomicAdd(&bins[x & 255], 1), atomicMax(&largest[x >> 8 & 255], x);
        atomicAdd(&totals[x >> 24], (u64)x << 9);
    }
    __syncthreads();
    RESULT(bins[TID], largest[TID], totals[TID], 0);
}

KERNEL(global_atomics) {
    u32 x = WORD(0), *own = out + 4 * GID;
    atomicAdd(out + 4 * (x % (gridDim.x * 256)), x);
    u32 old = atomicExch(own + 1, x);
    old += atomicCAS(own + 1, x, mix(x));
    atomicXor(own + 2, old + atomicAdd(own + 1, 5));
    atomicMax(out + 4 * blockIdx.x + 3, x);
}

KERNEL(fenced_exchange) {
    __stcg(out + 4 * GID, mix(WORD(0)));
    __threadfence();
    __syncthreads();
    u32 other;
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(other) : "l"(out + 4 * (GID ^ 77)) : "memory");
    out[4 * GID + 1] = other + out[4 * (GID ^ 200)];
}

INLINE void copy_async(uint4 *to, const uint4 *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.commit_group;"
                 :: "r"(shared_address(to)), "l"(from) : "memory");
}

KERNEL(async_copies) {
    __shared__ uint4 stages[3][256];
    const uint4 *quads = (const uint4 *)in;
    u32 sum = 0, last = n / 4 - 1;
    for (int i = 0; i < 2; i++) copy_async(&stages[i][TID], quads + (mix(GID + i) & last));
#pragma unroll 1
    for (int i = 2; i < 10; i++) {
        asm volatile("cp.async.wait_group 1;" ::: "memory");
        __syncthreads();
        copy_async(&stages[i % 3][TID], quads + (mix(GID + i) & last));
        uint4 quad = stages[(i - 2) % 3][255 - TID];
        sum = mix(sum + quad.x) ^ quad.w;
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
    RESULT(sum, stages[0][TID].y, 0, 0);
}

KERNEL(bulk_copies) {
    __shared__ uint4 tile[256];
    __shared__ u64 arrival;
    u32 barrier = shared_address(&arrival), done = 0;
    if (TID == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;"
                     "mbarrier.arrive.expect_tx.shared.b64 _, [%0], 4096;"
                     "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%1], [%2], 4096, [%0];"
                     :: "r"(barrier), "r"(shared_address(tile)), "l"(&AT(blockIdx.x * 1024)) : "memory");
    }
    __syncthreads();
    for (int tries = 0; !done && tries < 100000; tries++)
        asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p;}"
                     : "=r"(done) : "r"(barrier) : "memory");
    tile[TID].x = mix(tile[TID].w + TID);
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (TID == 0) {
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 4096;"
                     "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                     :: "l"(out + blockIdx.x * 1024), "r"(shared_address(tile)) : "memory");
    }
}
