// The sine, for sin and cos.
.include "common.inc"

// turns = |x| * 2/pi modulo 4, with 62 bits after the point, for |x| >= 1/2 (Payne and Hanek).
// The exponent picks 96 bits of 2/pi: those before them add whole turns, those after too little.
.macro quarter_turns turns, x
    .reg w[4], exponent, m
    .pred reached
.for k in range(4)
    MOV w[k], TWO_OVER_PI_${k}
.end
.for skipped in range(1, 5)
    FSETP.GE.AND reached, PT, |x|, f32_from_bits((skipped + 3) << 28), PT
.for k in range(4)
@reached MOV w[k], TWO_OVER_PI_${skipped + k}
.end
.end
    SHF.R.U32.HI exponent, RZ, 23, x
.for k in range(3)
    SHF.L.W.U32.HI w[k], w[k + 1], exponent, w[k]
.end
    significand m, x
    IMAD.HI.U32 turns.lo, m, w[2], RZ
    IMAD turns.hi, m, w[0], RZ
    IMAD.WIDE.U32 turns, m, w[1], turns
.end

// |x| = quadrant * pi/2 + (r, r_low) modulo 2 pi, with |r| <= pi/4. The quadrant is in the top
// two bits of its register.
.macro reduce quadrant, r, r_low, x
    .reg.64 turns
    .reg top, middle, bottom, high, low
    .pred large
    quarter_turns turns, x
    IADD3 quadrant, turns.hi, 1 << 29, RZ

    // The signed fraction, in three pieces that convert exactly. Near a multiple of pi/2 its first
    // 29 bits can cancel.
    SHF.L.U32 top, turns.hi, 2, RZ
    LOP3.LUT top, top, 0xffffff00, RZ, A_AND_B, !PT
    SHF.L.U32.HI middle, turns.lo, 18, turns.hi
    LOP3.LUT middle, middle, 0xffffff, RZ, A_AND_B, !PT
    LOP3.LUT bottom, turns.lo, 0x3fff, RZ, A_AND_B, !PT
    I2FP.F32.S32 top, top
    I2FP.F32.S32 middle, middle
    I2FP.F32.S32 bottom, bottom
    precise_fma high, low, middle, 0x1p-16, top
    FFMA low, bottom, 0x1p-30, low

    exact_product r, r_low, high, HALF_PI_HIGH * 0x1p-32
    FFMA r_low, high, HALF_PI_LOW * 0x1p-32, r_low
    FFMA r_low, low, HALF_PI_HIGH * 0x1p-32, r_low

    FSETP.GE.AND large, PT, |x|, 0.75, PT
    SEL quadrant, quadrant, RZ, large
    FSEL r, r, |x|, large
    FSEL r_low, r_low, RZ, large
.end

// y = sin(quadrant * pi/2 + r + r_low), or a NaN where x is not finite.
.macro sine y, quadrant, r, r_low, x
    .reg t, half, p, power, cosine, low
    .pred odd
    FMUL t, r, r
    FMUL half, r, -0.5
    precise_fma cosine, low, half, r, 1

    sin_polynomial p, t
    FMUL power, r, t
    FMUL y, r_low, cosine
    FFMA y, power, p, y
    FADD y, r, y

    cos_polynomial p, t
    FMUL power, t, t
    FFMA low, -y, r_low, low
    FFMA low, power, p, low
    SHF.L.U32 t, quadrant, 1, RZ
    ISETP.LT.AND odd, PT, t, RZ, PT
@odd FADD y, cosine, low

    flip_sign y, quadrant
    FFMA y, |x|, RZ, y                  // adds 0, or a NaN
.end
