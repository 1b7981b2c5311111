// The sine, for sin and cos. `name` is one of those. cos x is sin(|x| + pi/2).
.include "coefficients.inc"
.include "pairs.inc"
.include "fixed.inc"

.const is_cosine = name == "cos"

// (top, middle, bottom) = |x| / pi modulo 2, with 95 bits after the point, for |x| >= 2^-31.
// The exponent picks 128 bits of 1/pi: those before them add whole turns, those after too little
// (Payne and Hanek).
.macro half_turns top, middle, bottom
    .reg w[5], exponent, m
    .reg.64 sum
    .pred reached
.for k in range(5)
    MOV w[k], ONE_OVER_PI_${k}
.end
.for skipped in range(1, 5)
    FSETP.GE.AND reached, PT, |x|, f32_from_bits((skipped + 3) << 28), PT
.for k in range(5)
@reached MOV w[k], ONE_OVER_PI_${skipped + k}
.end
.end
    SHF.R.U32.HI exponent, RZ, 23, x
.for k in range(4)
    SHF.L.W.U32.HI w[k], w[k + 1], exponent, w[k]
.end
    LOP3.LUT m, x, 0x7fffff, RZ, A_XOR_C_AND_B, !PT
    IADD3 m, m, 0x800000, RZ
    IMAD.HI.U32 bottom, m, w[3], RZ
    IMAD.WIDE.U32 sum, m, w[2], RZ
    IMAD.WIDE.U32 sum, bottom, 1, sum
    MOV bottom, sum.lo
    MOV middle, sum.hi
    IMAD.WIDE.U32 sum, m, w[1], RZ
    IMAD.WIDE.U32 sum, middle, 1, sum
    MOV middle, sum.lo
    IMAD top, m, w[0], sum.hi
.end

.reg rounded, k, head, step, step_low, r, r_low, t, t_low, p, p_low, high, low, margin, other
.reg top, middle, bottom, folded, zeros, exponent
.reg.64 g, square, m
.pred tiny, ordinary, sure, inside
    FSETP.LT.AND tiny, PT, |x|, 0x1p-13, PT
    FSETP.LT.AND ordinary, PT, |x|, 0x1p17, !tiny
@!ordinary BRA rare

    // |x| = k pi + (r, r_low), with k a whole number for sin, and a half less for cos.
.if is_cosine
    MOV rounded, f32_bits(0.5)
    FFMA rounded, |x|, ONE_OVER_PI, rounded
    FADD rounded, rounded, ROUNDER
    FADD k, rounded, -ROUNDER
    FADD k, k, -0.5
.else
    MOV rounded, f32_bits(ROUNDER)
    FFMA rounded, |x|, ONE_OVER_PI, rounded
    FADD k, rounded, -ROUNDER
.end
    FFMA head, k, -PI_HIGH, |x|
    exact_product step, step_low, k, -PI_MIDDLE
    FFMA step_low, k, -PI_LOW, step_low
    exact_sum r, r_low, head, step
    FADD r_low, r_low, step_low
.if is_cosine                           // under 1, the head has lost bits of x
    FFMA head, k, PI_HIGH, head
    FADD head, |x|, -head
    FADD r_low, r_low, head
.end

    exact_product t, t_low, r, r
    FADD other, r, r
    FFMA t_low, other, r_low, t_low
    sin_pair p, p_low, t, t_low
    pair_times high, low, p, p_low, r
    FFMA low, p, r_low, low

    // The reduction's error is absolute, and counts near a zero of the function.
    FMUL margin, |high|, SIN_ERROR + 0x1p-40
    FFMA margin, |x|, 0x1p-68, margin
    FADD other, low, -margin
    FADD low, low, margin
    FADD y, high, low
    FADD other, high, other
    FSETP.EQ.AND sure, PT, y, other, PT
    LEA y, rounded, y, 31
.if !is_cosine
    flip_sign y, x
.end
@sure BRA done

rare:
    FADD y, x, -x                       // a NaN, unless x is finite
.if is_cosine
@tiny MOV y, f32_bits(1)
.else
@tiny MOV y, x
.end
    FSETP.LE.AND inside, PT, |x|, f32_from_bits(0x7f7fffff), !tiny
@!inside BRA done
    half_turns top, middle, bottom
.if is_cosine
    IADD3 top, top, 1 << 30, RZ
.end

    // g is the distance to the nearest integer, as Q63. For no float is it under 2^-31.
    SHF.L.U32 folded, top, 1, RZ
    SHF.R.S32.HI folded, RZ, 31, folded
    LOP3.LUT g.hi, top, 0x3fffffff, folded, A_XOR_C_AND_B, !PT
    LOP3.LUT g.lo, middle, folded, RZ, A_XOR_B, !PT
    LOP3.LUT bottom, bottom, folded, RZ, A_XOR_B, !PT
    multiply_add square, g, g, RZ
    times_four square
    sin_fixed m, square

    FLO.U32.SH zeros, g.hi
    IADD3 exponent, -zeros, -57, RZ
    IADD3 zeros, zeros, -2, RZ
    SHF.L.U32.HI g.hi, g.lo, zeros, g.hi
    SHF.L.U32.HI g.lo, bottom, zeros, g.lo
    multiply_add m, m, g, RZ
    round_fixed y, m, exponent
    flip_sign y, top
.if !is_cosine
    flip_sign y, x
.end
