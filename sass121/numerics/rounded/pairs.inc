// The arithmetic of the fast paths. A pair (high, low) stands for the unrounded sum of two floats.

.const SIGN_BIT = 0x80000000
.const ROUNDER = 0x1.8p23               // adding it leaves the nearest integer in the low bits

// Truth tables of LOP3.LUT on its sources a, b and c.
.const NOT_A = 0x0f
.const A_OR_B = 0xfc
.const A_XOR_B = 0x3c
.const A_AND_B_XOR_C = 0x6a
.const A_XOR_C_AND_B = 0x48

// y = -y where the sign bit of `sign` is set.
.macro flip_sign y, sign
    LOP3.LUT y, sign, SIGN_BIT, y, A_AND_B_XOR_C, !PT
.end

// (high, low) = large + small, exactly, if `large` is a multiple of the ulp of `small`.
.macro exact_sum high, low, large, small
    .reg lost
    FADD high, large, small
    FADD lost, -high, large
    FADD low, lost, small
.end

// (high, low) = a * b, exactly.
.macro exact_product high, low, a, b
    FMUL high, a, b
    FFMA low, a, b, -high
.end

// (high, low) = (a, a_low) * b
.macro pair_times high, low, a, a_low, b
    exact_product high, low, a, b
    FFMA low, a_low, b, low
.end

// 1 / d to within 2^-23.6, for a moderate d > 0. MUFU.RCP could differ from chip to chip.
.macro reciprocal inverse, d
    .reg error
    IADD3 inverse, -d, RECIPROCAL_SEED, RZ
    FFMA error, -d, inverse, 1
    FFMA error, error, error, error
    FFMA inverse, inverse, error, inverse
    FFMA error, -d, inverse, 1
    FFMA inverse, inverse, error, inverse
.end

// (inverse, low) = 1 / (d, d_low), given an `inverse` that is a few ulp from it.
.macro reciprocal_low low, inverse, d, d_low
    FFMA low, -d, inverse, 1
    FFMA low, -d_low, inverse, low
    FMUL low, low, inverse
.end

// A step of Horner's rule in the polynomials of coefficients.inc, whose names it uses:
// (sum, low) = (p[k], low) * (t, t_low) + (c, c_low) - bias. The bias makes c - sum exact.
.macro pair_step k, sum, c, c_low, bias
    .reg lost
    FFMA sum, p[k], t, c
    FADD lost, -sum, c
.if k == first_step
    FFMA low, p[k], t, lost
.else
    FFMA lost, p[k], t, lost
    FFMA low, low, t, lost
.end
.if has_t_low
    FFMA low, p[k], t_low, low
.end
.if c_low != 0
    FADD low, low, c_low
.end
.if bias != 0
    FADD sum, sum, -bias
.end
.end

// y = high + low. It is `sure` if all values within a relative `error` of the pair round to it.
.macro round_pair y, sure, high, low, error
    .reg above, below
    FFMA above, high, error, low
    FFMA below, high, -error, low
    FADD y, high, above
    FADD below, high, below
    FSETP.EQ.AND sure, PT, y, below, PT
.end
