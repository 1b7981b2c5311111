// The logarithm, for log and log2. `name` is one of those.
.include "coefficients.inc"
.include "pairs.inc"
.include "fixed.inc"

// value = 2^n (1 + t), with 1 + t between sqrt(1/2) and sqrt(2), for a normal value > 0.
.macro split n, t, value
    IADD3 n, value, -f32_bits(SQRT_HALF), RZ
    SHF.R.S32.HI n, RZ, 23, n
    IMAD t, n, -(1 << 23), value
    FADD t, t, -1
.end

.reg n, t, count, p, p_low, part, part_low, whole, high, low, normal, zeros, exponent, sign
.reg.64 w, m, sum, factor
.pred ordinary, sure, negative, zero, inside, subnormal, near_one
    IADD3 n, x, -0x800000, RZ
    ISETP.LT.U32.AND ordinary, PT, n, 0x7f000000, PT
@!ordinary BRA rare
    split n, t, x
    I2FP.F32.S32 count, n
    ${name}_pair p, p_low, t
    pair_times part, part_low, p, p_low, t
.if name == "log"
    FMUL whole, count, LN2_SHORT
    exact_sum high, low, whole, part
    FFMA part_low, count, LN2_REST, part_low
.else
    exact_sum high, low, count, part
.end
    FADD low, low, part_low
    round_pair y, sure, high, low, (name == "log" ? LOG_ERROR : LOG2_ERROR) + 0x1p-40
@sure BRA done

rare:
    FADD y, x, x                        // infinity or a NaN
    FSETP.LT.AND negative, PT, x, RZ, PT
@negative MOV y, 0x7fffffff
    FSETP.EQ.AND zero, PT, x, RZ, PT
@zero MOV y, 0xff800000
    IADD3 n, x, -1, RZ
    ISETP.LT.U32.AND inside, PT, n, 0x7f7fffff, PT
@!inside BRA done
    FSETP.LT.AND subnormal, PT, x, 0x1p-126, PT
    MOV normal, x
@subnormal FMUL normal, x, 0x1p24
    split n, t, normal
@subnormal IADD3 n, n, -24, RZ
    from_float w, t
    ${name}_fixed m, w
    ISETP.EQ.AND near_one, PT, n, RZ, PT
@near_one BRA product

    // The sum has as many bits after the point as n leaves room for.
    multiply_add m, m, w, RZ
    IABS zeros, n
    FLO.U32.SH zeros, zeros
    IADD3 exponent, zeros, -31, RZ
    scale_down m, exponent
    IADD3 exponent, -zeros, -31, RZ
    IADD3 zeros, zeros, -1, RZ
    MOV sum.lo, RZ
    SHF.L.U32 sum.hi, n, zeros, RZ
    IADD3 m.hi, m.hi, sum.hi, RZ
.if name == "log"
    set_fixed factor, LN2_LESS_1
    multiply_add m, sum, factor, m
.end
    SHF.R.S32.HI sign, RZ, 31, n
    LOP3.LUT m.lo, m.lo, sign, RZ, A_XOR_B, !PT
    LOP3.LUT m.hi, m.hi, sign, RZ, A_XOR_B, !PT
    BRA finish
product:
    MOV exponent, -62
    times_float m, exponent, t
    MOV sign, t
finish:
    round_fixed y, m, exponent
    flip_sign y, sign
