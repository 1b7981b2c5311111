CALLED u32 scramble(u32 x, u32 rounds) {
    for (u32 i = 0; i < rounds; i++) x = mix(x) + i;
    return x;
}
CALLED u32 look_up(const u32 *in, u32 n, u32 x) { return AT(scramble(x, 2)) + scramble(x, x & 3); }
CALLED u32 tree_sum(u32 x, u32 depth) {
    return depth ? tree_sum(mix(x), depth - 1) * 3 ^ tree_sum(x + 1, depth - 1) : x;
}
CALLED u32 square(u32 x) { return x * x + 1; }
CALLED u32 reverse(u32 x) { return __brev(x) ^ 5; }
CALLED u32 root(u32 x) { return fold(rsqrtf(x)); }
static __device__ u32 (*operations[])(u32) = {square, reverse, root};

KERNEL(counted_loop) {
    u32 sum = 0, x = WORD(0);
#pragma unroll 1
    for (u32 i = 0; i < 20 + (n >> 30); i++) sum += x, x = x * 3 ^ sum;
    RESULT(sum, x, 0, 0);
}

KERNEL(divergent_loop) {
    u32 x = WORD(0) % 1000 + 1, steps = 0;
    for (; x != 1 && steps < 200; steps++) x = x & 1 ? 3 * x + 1 : x / 2;
    RESULT(steps, x, 0, 0);
}

KERNEL(nested_loops) {
    u32 x = WORD(0), sum = 0;
    for (u32 i = 0; i < (x & 7); i++)
        for (u32 j = 0; j < 6; j++) {
            u32 y = AT(x + i * 6 + j);
            if (y % 5 == 0) continue;
            if (y % 7 == 0) break;
            if (y % 61 == 0) goto done;
            sum = sum * 31 + y;
        }
done:
    RESULT(sum, x, 0, 0);
}

KERNEL(divergent_branches) {
    u32 x = WORD(0), y = WORD(1);
    if (x & 1) {
        y = x & 2 ? AT(y) / (x | 1) : fold(__expf(to_float(y)));
    } else if (x & 4) {
        for (u32 i = 0; i < (y & 3); i++) x = AT(x) + i;
    } else {
        y = fold(to_double(LONG(2)) * to_float(x));
    }
    RESULT(x, y, x + y, 0);
}

KERNEL(early_exits) {
    u32 x = WORD(0), y = WORD(1);
    if (x % 3 == 0) return;
    out[4 * GID] = y;
    if (y % 5 == 0) return;
    out[4 * GID + 1] = AT(x ^ y);
}

KERNEL(prefetching_loop) {
    u32 next = WORD(0), sum = 0;
#pragma unroll 1
    for (u32 i = 1; i < 12 + (n >> 30); i++) {
        u32 current = next;
        next = WORD(i);
        sum = mix(sum + current);
    }
    RESULT(sum, next, 0, 0);
}

// Written as brx.idx, since the compiler may turn a `switch` into comparisons.
#define JUMP(x, selector)                                                          \
    asm volatile("{ cases: .branchtargets a, b, c, d; brx.idx %1, cases;"          \
                 "a: mad.lo.u32 %0, %0, %0, 3; bra end; b: popc.b32 %0, %0; bra end;" \
                 "c: xor.b32 %0, %0, 0x5a5a5a5a; d: brev.b32 %0, %0; end: }"       \
                 : "+r"(x) : "r"(selector))

KERNEL(jump_table) {
    u32 x = WORD(0), y = WORD(1);
#pragma unroll 1
    for (u32 i = 0; i < 8; i++) {
        JUMP(x, y >> 2 * i & 3);
        x += y;
    }
    JUMP(y, blockIdx.x & 3);
    RESULT(x, y, 0, 0);
}

KERNEL(interpreter) {
    u32 x = WORD(0), y = WORD(1);
#pragma unroll 1
    for (u32 step = 0; step < 10; step++) switch (WORD(step + 2) % 10) {
        case 0: x += AT(y); break;
        case 1: y ^= x >> 3; break;
        case 2: x = __brev(x) + y; break;
        case 3: y = x / (y | 1); break;
        case 4: x = fold(to_float(x) * to_float(y)); break;
        case 5: y += __popc(x);
        case 6: x = mix(x); break;
        case 7: y = AT(AT(x)); break;
        case 8: x = __umulhi(x, y) | 1; break;
        default: y = mix(y + step);
    }
    RESULT(x, y, 0, 0);
}

KERNEL(calls) {
    u32 x = WORD(0), y = WORD(1), z = scramble(x, 3);
    if (x & 1) z += look_up(in, n, z);
    RESULT(z, scramble(y, x & 7), look_up(in, n, y), 0);
}

KERNEL(recursion) { RESULT(tree_sum(WORD(0), WORD(1) & 3), 0, 0, 0); }

KERNEL(function_pointers) {
    u32 x = WORD(0);
    for (u32 i = 1; i < 4; i++) x = operations[WORD(i) % 3](x);
    RESULT(x, 0, 0, 0);
}
