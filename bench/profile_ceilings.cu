// CUDA C equivalents of `profile`'s tensor and bandwidth probes.

extern "C" __global__ void __launch_bounds__(512) tensor(float *out, unsigned rounds) {
    unsigned a[4], b[2], seed = threadIdx.x + 1;
    for (int i = 0; i < 4; i++) a[i] = (seed * (2 * i + 1) * 0x9e3779b1u & 0x03b703b7) | 0x3c003c00;
    for (int i = 0; i < 2; i++) b[i] = (seed * (2 * i + 9) * 0x9e3779b1u & 0x03b703b7) | 0x3c003c00;
    float c[8][4] = {};
    for (unsigned round = 0; round < rounds; round++) {
#pragma unroll
        for (int i = 0; i < 256; i++)
            asm volatile(
                "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                : "+f"(c[i % 8][0]), "+f"(c[i % 8][1]), "+f"(c[i % 8][2]), "+f"(c[i % 8][3])
                : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    }
    float sum = 0;
    for (int i = 0; i < 32; i++) sum += c[i / 4][i % 4];
    out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

// Each block takes a tile of 4 * 256 vectors a round, and wraps round within `mask`.
template <bool reads, bool writes>
__device__ void stream(uint4 *data, unsigned rounds, unsigned mask) {
    unsigned at = blockIdx.x * 1024 + threadIdx.x, sum = 0;
    uint4 value[4];
    for (int k = 0; k < 4; k++) value[k] = make_uint4(at, at, at, at);
    for (unsigned round = 0; round < rounds; round++, at += gridDim.x * 1024) {
        uint4 *from = data + (at & mask), *to = reads ? from + mask + 1 : from;
        for (int k = 0; k < 4 && reads; k++) value[k] = __ldcg(from + 256 * k);
        for (int k = 0; k < 4 && writes; k++) to[256 * k] = value[k];
        for (int k = 0; k < 4; k++) sum += value[k].x ^ value[k].y ^ value[k].z ^ value[k].w;
    }
    if (!writes && sum == 0x12345678) data->x = sum;
}

extern "C" __global__ void stream_read(uint4 *data, unsigned rounds, unsigned mask) {
    stream<true, false>(data, rounds, mask);
}

extern "C" __global__ void stream_write(uint4 *data, unsigned rounds, unsigned mask) {
    stream<false, true>(data, rounds, mask);
}

extern "C" __global__ void stream_copy(uint4 *data, unsigned rounds, unsigned mask) {
    stream<true, true>(data, rounds, mask);
}

// Eight independent 16-byte loads in flight for each thread, with no bank conflicts.
extern "C" __global__ void __launch_bounds__(1024) shared_read(long long *cycles, unsigned rounds) {
    __shared__ uint4 tile[32];
    unsigned address = __cvta_generic_to_shared(tile + threadIdx.x % 32), x, y, z, w;
    __syncthreads();
    long long start = clock64();
    for (unsigned round = 0; round < rounds; round++) {
#pragma unroll
        for (int i = 0; i < 64; i++)
            asm volatile("ld.volatile.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                         : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(address));
    }
    __syncthreads();
    *cycles = clock64() - start;
}
