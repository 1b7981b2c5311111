// y = 2^x
.include "exponential.inc"

// x = n + r, exactly. `rounded` is n + ROUNDER.
.macro split rounded, r
    FADD rounded, x, ROUNDER
    FADD r, rounded, -ROUNDER
    FADD r, x, -r
.end

.reg rounded, r, high, low, n
.reg.64 t, factor, m
.pred ordinary, sure, inside
    FSETP.LT.AND ordinary, PT, |x|, 125, PT
@!ordinary BRA rare
    split rounded, r
    exp2_pair high, low, r
    round_pair y, sure, high, low, EXP2_ERROR + 0x1p-44
    LEA y, rounded, y, 23
@sure BRA done

rare:
    FMNMX.NAN y, x, RZ, !PT
    FMUL y, y, 0x1p127                  // 0, infinity or a NaN
    FSETP.GT.AND inside, PT, x, -150, PT
    FSETP.LT.AND inside, PT, x, 128, inside
@!inside BRA done
    split rounded, r
    set_fixed t, 0
    add_float t, r, 0x1p31
    set_fixed factor, LN4_LESS_1
    multiply_add t, t, factor, t        // r log 2
    exp_fixed m, t
    IADD3 n, rounded, -f32_bits(ROUNDER) - 62, RZ
    round_fixed y, m, n
