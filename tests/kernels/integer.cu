KERNEL(add_chain) {
    u32 a = WORD(0), b = WORD(1), c = WORD(2);
#pragma unroll
    for (int i = 0; i < 12; i++) a += b ^ c, b = b + a + i, c ^= b >> 3;
    RESULT(a, b, c, a - b);
}

KERNEL(multiply_chain) {
    u32 a = WORD(0), b = WORD(1);
#pragma unroll
    for (int i = 0; i < 10; i++) a = a * b + i, b = __umulhi(a, b) + a * 77;
    RESULT(a, b, __mulhi(a, b), __mul24(a, b));
}

KERNEL(wide_multiply) {
    u64 a = LONG(0), b = LONG(1);
#pragma unroll
    for (int i = 0; i < 6; i++) a = (u64)(u32)a * (u32)(b >> 32) + b, b = __umul64hi(a, b) + a * b;
    RESULT(a, b, a >> (b & 63), (long long)b >> (a & 63));
}

KERNEL(carries) {
    unsigned __int128 a = (unsigned __int128)LONG(0) << 64 | LONG(1), b = LONG(2);
#pragma unroll
    for (int i = 0; i < 4; i++) a += b * b, b -= a >> 7;
    RESULT((u64)a, (u64)(a >> 64), (u64)b, (u32)(a < b));
}

KERNEL(divide_32) {
    u32 a = WORD(0), b = WORD(1) >> (WORD(2) & 31) | 2;
    RESULT(a / b, a % b, (int)a / (int)(b >> 1), (int)a % 1000);
}

KERNEL(divide_64) {
    u64 a = LONG(0) >> (WORD(3) & 32), b = LONG(1) >> (WORD(2) & 63) | 2;
    RESULT(a / b, a % b, (long long)a / (long long)(b >> 1), a / 1000003);
}

KERNEL(bit_counts) {
    u32 a = WORD(0), b = WORD(1);
    RESULT(__popc(a) + __clz(b), __brev(a ^ __popc(b)), __ffs(a) * __clzll(LONG(2)), __popcll(LONG(3)));
}

KERNEL(shifts_and_permutes) {
    u32 a = WORD(0), b = WORD(1), c = WORD(2);
#pragma unroll
    for (int i = 0; i < 5; i++)
        a = __funnelshift_l(a, b, c), b = __byte_perm(b, a, c), c += __funnelshift_rc(c, a, b & 63);
    RESULT(a, b, c, (int)(a << 9) >> 20);
}

KERNEL(selects) {
    int a = WORD(0), b = WORD(1), c = WORD(2);
#pragma unroll
    for (int i = 0; i < 6; i++) {
        bool odd = (a < b) ^ (b < c && a & 1);
        a = odd ? min(a, c) ^ b : max(b, c), b = abs(b ^ a) ^ i, c = odd ? c ^ a : mix(c);
    }
    RESULT(a, b, c, min(LONG(3), LONG(4)));
}

KERNEL(packed_integers) {
    u32 a = WORD(0), b = WORD(1), c = __dp4a(a, b, WORD(2));
    c = __dp2a_lo(c, a, b) + __vabsdiffu4(a, c) + __sad(a, b, c);
    RESULT(c, __vaddus2(a, c), __vmaxs4(b, c), __viaddmax_s32(a >> 2, b >> 2, c));
}

KERNEL(uniform_arithmetic) {
    u32 seed = blockIdx.x * n + gridDim.x, sum = WORD(0);
    for (u32 i = 0; i < (blockIdx.x & 7) + 3; i++) {
        seed = (seed << 5 ^ seed >> 3) + (seed > n ? i : n) * 13;
        sum = sum * 3 + AT(seed + TID) + seed;
    }
    RESULT(sum, seed, __popc(seed), (u64)seed * n);
}

KERNEL(many_predicates) {
    u32 word = WORD(0), x = WORD(1), flags = 0;
    bool set[12];
#pragma unroll
    for (int i = 0; i < 12; i++) set[i] = WORD(i + 2) > word;
    for (u32 round = 0; round < (word & 3) + 1; round++)
#pragma unroll
        for (int i = 0; i < 12; i++)
            if (set[i]) x = x * 5 + AT(x), flags ^= 1 << i;
    RESULT(x, flags, word, 0);
}
