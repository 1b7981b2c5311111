// What several of the functions share. A pair (high, low) stands for the unrounded sum of two
// floats; carrying pairs leaves the last rounding as the only large error.
.include "coefficients.inc"

.const SIGN_BIT = 0x80000000
.const FRACTION_BITS = 0x7fffff
.const HIDDEN_BIT = 0x800000

// Truth tables of LOP3.LUT on its sources a, b and c.
.const A_AND_B = 0xc0
.const A_AND_B_OR_C = 0xea
.const A_AND_B_XOR_C = 0x6a

// y = -y where the sign bit of `sign` is set.
.macro flip_sign y, sign
    LOP3.LUT y, sign, SIGN_BIT, y, A_AND_B_XOR_C, !PT
.end

// The 24-bit significand of a normal float, as an integer.
.macro significand result, value
    MOV result, HIDDEN_BIT
    LOP3.LUT result, value, FRACTION_BITS, result, A_AND_B_OR_C, !PT
.end

// (high, low) = large + small, exactly, if |large| >= |small|. `low` may be `small`'s register.
.macro exact_sum high, low, large, small
    .reg lost
    FADD high, small, large
    FADD lost, -high, large
    FADD low, lost, small
.end

// (high, low) = a * b + c, if c - high is exact, as when c is 0 or near the result.
.macro precise_fma high, low, a, b, c
    FFMA high, a, b, c
    FADD low, -high, c
    FFMA low, a, b, low
.end

// (high, low) = a * b, exactly.
.macro exact_product high, low, a, b
    FMUL high, a, b
    FFMA low, a, b, -high
.end

// (high, low) = (n, n_low) / (d, d_low) to 34 bits, for a moderate d > 0. The reciprocal starts
// from an integer subtraction: with MUFU.RCP the last bit could differ from chip to chip.
.macro quotient high, low, n, n_low, d, d_low
    .reg inverse, error
    IADD3 inverse, -d, RECIPROCAL_SEED, RZ
.repeat 2
    FFMA error, -d, inverse, 1
    FFMA inverse, inverse, error, inverse
.end
    FMUL high, n, inverse
    FFMA low, -high, d, n
    FADD low, low, n_low
    FFMA low, -high, d_low, low
    FMUL low, low, inverse
.end
