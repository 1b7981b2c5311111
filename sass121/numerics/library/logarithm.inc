// The logarithm, for log and log2.
.include "common.inc"

// x = 2^n m with m between sqrt(1/2) and sqrt(2), and (high, low) = log m. For a finite x > 0.
.macro logarithm n, high, low, x
    .reg m, shift, t, half, p
    .pred subnormal
    FSETP.LT.AND subnormal, PT, x, 0x1p-126, PT
    MOV m, x
@subnormal FMUL m, x, 0x1p23
    IADD3 shift, m, -f32_bits(SQRT_HALF), RZ
    LOP3.LUT shift, shift, 0xff800000, RZ, A_AND_B, !PT
    IADD3 m, m, -shift, RZ
    SHF.R.S32.HI n, RZ, 23, shift
@subnormal IADD3 n, n, -23, RZ
    I2FP.F32.S32 n, n

    FADD t, m, -1
    FMUL half, t, -0.5
    precise_fma high, low, half, t, t
    log_polynomial p, t
    FMUL p, p, t
    FMUL t, t, t
    FFMA low, p, t, low
.end

// Sets y where x is 0, infinite, negative or a NaN.
.macro special_logarithms y, x
    .pred special
    FSETP.LTU.AND special, PT, x, RZ, PT
@special MOV y, 0x7fffffff
    FSETP.EQ.AND special, PT, x, RZ, PT
@special MOV y, 0xff800000
    FSETP.EQ.AND special, PT, x, +INF, PT
@special MOV y, x
.end
