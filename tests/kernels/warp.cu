KERNEL(warp_sum) {
    float x = to_float(WORD(0));
    double y = to_double(LONG(1));
    for (int step = 16; step; step /= 2)
        x += __shfl_down_sync(ALL, x, step), y += __shfl_xor_sync(ALL, y, step);
    RESULT(x, y, __shfl_sync(ALL, x, WORD(2)), 0);
}

KERNEL(block_scan) {
    __shared__ u32 totals[8];
    u32 x = WORD(0);
    for (int step = 1; step < 32; step *= 2) {
        u32 below = __shfl_up_sync(ALL, x, step);
        if (LANE >= step) x += below;
    }
    if (LANE == 31) totals[TID / 32] = x;
    __syncthreads();
    for (u32 warp = 0; warp < TID / 32; warp++) x += totals[warp];
    RESULT(x, 0, 0, 0);
}

KERNEL(votes) {
    u32 x = WORD(0), ballot = __ballot_sync(ALL, x & 1);
    x += __any_sync(ALL, x % 40 == 0) ? ballot : 3;
    RESULT(ballot, __all_sync(ALL, x % 50), __match_any_sync(ALL, x & 7), __ballot_sync(ALL, x > ballot));
}

KERNEL(warp_reductions) {
    u32 x = WORD(0), sum = __reduce_add_sync(ALL, x), least = __reduce_min_sync(ALL, x ^ sum);
    RESULT(sum, least, __reduce_xor_sync(ALL, x * least), AT(least + LANE));
}

KERNEL(divergent_shuffles) {
    u32 x = WORD(0), members = __ballot_sync(ALL, x & 1);
    if (x & 1) {
        for (u32 i = 0; i < 3; i++) x += __shfl_sync(members, AT(x), __ffs(members) - 1);
        __syncwarp(members);
    } else {
        x = __reduce_max_sync(~members, mix(x));
    }
    __syncwarp();
    RESULT(x, __shfl_xor_sync(ALL, x, 1), members, 0);
}

KERNEL(counting_barriers) {
    u32 x = WORD(0), count = __syncthreads_count(x & 1);
    RESULT(count, __syncthreads_or(x % 300 == count), __syncthreads_and(x > count << 16), 0);
}

KERNEL(named_barriers) {
    __shared__ u32 mail[128];
    u32 x = WORD(0);
    if (TID < 128) {
        mail[TID] = mix(x);
        asm volatile("bar.arrive 1, 256;" ::: "memory");
    } else {
        asm volatile("bar.sync 1, 256;" ::: "memory");
        x += mail[255 - TID];
    }
    RESULT(x, 0, 0, 0);
}
