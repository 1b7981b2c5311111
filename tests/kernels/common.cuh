// What the corpus's kernels share. Each reads `n` random words (a power of two) and leaves four
// words a thread in `out`, which depend on nothing but the input and the grid. Blocks have 256
// threads. No CUDA header is included, since those would triple the time to compile.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define KERNEL(name) \
    extern "C" __global__ void name(const u32 *__restrict__ in, u32 *out, u32 n)
#define INLINE static __device__ __forceinline__
#define CALLED static __device__ __noinline__

#define TID threadIdx.x
#define LANE (threadIdx.x & 31)
#define GID (blockIdx.x * blockDim.x + threadIdx.x)
#define ALL 0xffffffffu

#define AT(index) in[(index) & (n - 1)]
#define WORD(k) AT(GID + (k) * 7919u)
#define LONG(k) ((u64)WORD(k) << 32 | WORD((k) + 101))
#define UNIFORM(k) AT(blockIdx.x * 16 + (k))

// In (-2, -1] and [1, 2).
INLINE float to_float(u32 word) { return __uint_as_float(word & 0x807fffff | 0x3f800000); }
INLINE double to_double(u64 word) {
    return __longlong_as_double(word & 0x800fffffffffffffull | 0x3ff0000000000000ull);
}
// Two finite values that are small as f16 and as bf16.
INLINE u32 to_halves(u32 word) { return word & 0x83ff83ff | 0x3c003c00; }

INLINE u32 mix(u32 x) { return (x ^ x >> 15) * 0x2c1b3c6du + 0x297a2d39u; }
INLINE u32 fold(u32 x) { return x; }
INLINE u32 fold(int x) { return x; }
INLINE u32 fold(u64 x) { return (u32)x ^ mix(x >> 32); }
INLINE u32 fold(long long x) { return fold((u64)x); }
INLINE u32 fold(float x) { return __float_as_uint(x); }
INLINE u32 fold(double x) { return fold(__double_as_longlong(x)); }

#define RESULT(a, b, c, d) ((uint4 *)out)[GID] = make_uint4(fold(a), fold(b), fold(c), fold(d))

INLINE u32 shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }
