#define BINARY(name, operation)                                    \
    INLINE u32 name(u32 a, u32 b) {                                \
        asm(operation " %0, %0, %1;" : "+r"(a) : "r"(b));          \
        return a;                                                  \
    }
BINARY(half_add, "add.f16x2")
BINARY(half_multiply, "mul.f16x2")
BINARY(half_max, "max.f16x2")
BINARY(half_less, "set.lt.u32.f16x2")
BINARY(bfloat_min, "min.bf16x2")

KERNEL(polynomial) {
    float x = to_float(WORD(0)) * 0.5f, y = to_float(WORD(1));
#pragma unroll
    for (int i = 1; i < 20; i++) y = y * x + 1.0f / i;
    RESULT(y, y * y, y + x, __saturatef(y));
}

KERNEL(float_and_integer) {
    float x = to_float(WORD(0));
    u32 k = WORD(1);
#pragma unroll
    for (int i = 0; i < 8; i++)
        x = fmaxf(x * to_float(k), -1.5f) + to_float(k >> 3), k = k * 9 ^ fold(x > 1 ? x : -x);
    RESULT(x, k, fminf(x, 0.25f), __fadd_rd(x, 1e-3f));
}

KERNEL(special_functions) {
    float x = to_float(WORD(0)), y = __sinf(x) + __cosf(x * 3);
    RESULT(__expf(y), __log2f(fabsf(y)), rsqrtf(fabsf(x)), __fdividef(__expf(x), y));
}

KERNEL(exact_division) {
    float x = __uint_as_float(WORD(0)), y = __uint_as_float(WORD(1));
    RESULT(x / y, sqrtf(x), 1.0f / y, __fdiv_rz(y, x));
}

KERNEL(float_library) {
    float x = to_float(WORD(0)) * 3;
    RESULT(expf(x), powf(fabsf(x), x), erff(x), tanhf(x) + atan2f(x, 0.5f));
}

KERNEL(huge_angles) {
    float x = __uint_as_float(WORD(0) & 0xdfffffff);
    RESULT(sinf(x), fmodf(x, 3.7f), 0, 0);
}

KERNEL(conversions) {
    float x = to_float(WORD(0)) * 1000;
    int k = WORD(1);
    RESULT((int)x + __float2uint_ru(x * x), (float)k + (float)(short)k, rintf(x) + floorf(x / 8),
           (float)((long long)(x * 1e9f) ^ k));
}

KERNEL(double_chain) {
    double x = to_double(LONG(0)) / 2, y = to_double(LONG(1));
#pragma unroll
    for (int i = 1; i < 10; i++) y = y * x + i, x = y > 4 ? x * 0.75 : x + 0.125;
    RESULT(x, y, fmin(x, y), fold(y) * 3);
}

KERNEL(double_division) {
    double x = __longlong_as_double(LONG(0)), y = __longlong_as_double(LONG(1));
    RESULT(x / y, sqrt(x), 0, 0);
}

KERNEL(double_library) {
    double x = to_double(LONG(0)) * 5;
    RESULT(exp(x), log(fabs(x)), (float)x, (long long)(x * 1e12) + (int)(double)WORD(1));
}

KERNEL(half_arithmetic) {
    u32 a = to_halves(WORD(0)), b = to_halves(WORD(1)), c = 0;
#pragma unroll
    for (int i = 0; i < 6; i++) {
        asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
        a = half_max(half_multiply(a, b), c) & 0xbfffbfff, b = half_add(b, a) ^ half_less(a, c) & 1;
    }
    asm("{.reg .pred p, q; setp.gt.f16x2 p|q, %0, %1; @p add.u32 %0, %0, 7; @q not.b32 %0, %0;}"
        : "+r"(a) : "r"(b));
    RESULT(a, b, c, half_add(c, c));
}

KERNEL(bfloat_arithmetic) {
    u32 a = to_halves(WORD(0)), b = to_halves(WORD(1)), c = 0;
#pragma unroll
    for (int i = 0; i < 6; i++) {
        asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(a) : "f"(to_float(c)), "f"(to_float(b + a)));
        b = bfloat_min(a, c);
    }
    RESULT(a, b, c, 0);
}

KERNEL(narrow_formats) {
    float x = to_float(WORD(0)) * 9, y = to_float(WORD(1));
    u16 narrow, half;
    u32 pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(narrow) : "f"(x), "f"(y));
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(narrow));
    asm("ex2.approx.f16x2 %0, %0;" : "+r"(pair));
    asm("cvt.rz.f16.f32 %0, %1;" : "=h"(half) : "f"(x * y));
    asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(half));
    RESULT(narrow, pair, half, y * x);
}
