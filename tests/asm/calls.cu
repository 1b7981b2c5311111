// Direct, recursive, indirect and system calls; warp-wide instructions; data in every space.
#include <cstdio>

__device__ __noinline__ int square(int x) { return x * x + 3; }
__device__ __noinline__ int fibonacci(int x) {
    return x > 1 ? fibonacci(x - 1) + fibonacci(x - 2) : x;
}
__device__ int (*table[2])(int) = {square, fibonacci};
__constant__ int offsets[4] = {1, 2, 3, 4};

extern "C" __global__ void calls(int* values, float* quotient) {
    int x = square(values[threadIdx.x]);
    x = table[x & 1](x & 7);
    if (x == 77) printf("%d", x);
    values[threadIdx.x] = x + offsets[x & 3];
    quotient[0] = quotient[1] / quotient[2];
}

extern "C" __global__ void __launch_bounds__(128) exchange(int* values, char step) {
    __shared__ int tile[128];
    if (step < 0) return;
    tile[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = __shfl_xor_sync(~0u, tile[threadIdx.x ^ step], 1);
}
