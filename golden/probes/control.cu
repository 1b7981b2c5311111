// Control flow that takes more than one statement: divergence, jump tables, calls and the stack.

#include <cstdio>

__global__ void diverge(volatile int *data, int limit) {
    int value = data[threadIdx.x];
    for (int i = 0; i < limit; i++) {
        if (value & 1) {
            while (data[value] > i) {
                if (data[value + 1] == 7) goto next;
                value = data[value + 2];
            }
            data[i] = value;
        } else if (data[i] == 3) {
            break;
        }
        data[value] = i;
    next:
        __syncwarp();
    }
    __syncthreads();
    data[threadIdx.x] = value;
}

#define CASE(n) case n: data[n * 3] = data[n * n] + n; break;
#define CASES CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9)

__global__ void jump_table(volatile int *data, int choice) {
    switch (data[threadIdx.x]) { CASES }
    switch (choice) { CASES }
}

__device__ __noinline__ int recurse(volatile int *data, int n) {
    return n < 2 ? data[n] : recurse(data, n - 1) * recurse(data, n - 2);
}

__global__ void calls(volatile int *data, int (*function)(int)) {
    data[0] = recurse(data, threadIdx.x) + function(data[1]);
    printf("%d\n", data[2]);
}

// More predicates are live at once than there are predicate registers.
__global__ void spill_predicates(volatile int *data, int rounds) {
    bool flags[12];
#pragma unroll
    for (int i = 0; i < 12; i++) flags[i] = data[threadIdx.x + i] > i;
#pragma unroll 1
    for (int round = 0; round < rounds; round++) {
#pragma unroll
        for (int i = 0; i < 12; i++)
            if (flags[i]) data[round + i] = round;
    }
}

__global__ void stack(volatile int *data) {
    volatile int local[64];
    for (int i = 0; i < 64; i++) local[i] = data[i];
    data[0] = local[data[1]];
}

__global__ void __launch_bounds__(384, 1) move_registers(volatile int *data) {
    if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    else asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    data[threadIdx.x] = 1;
}
