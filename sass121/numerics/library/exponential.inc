// The exponential, for exp, exp2, sigmoid, tanh, erf and gelu.
.include "common.inc"

// Adding this rounds to an integer n, and leaves n + 254 in the low bits: twice the exponent bias.
.const ROUNDER = 0x1.8p23 + 254

// e^(z + z_low) = 2^n (high, low), for |z| < 110. `rounded` is n + ROUNDER.
.macro exponential rounded, high, low, z, z_low
    .reg n, head, tail, r, p
    MOV rounded, f32_bits(ROUNDER)
    FFMA rounded, z, LOG2_E_HIGH, rounded
    FADD n, rounded, -ROUNDER
    FFMA head, n, -LN2_HIGH, z          // exact
    FFMA tail, n, -LN2_LOW, z_low
    FADD r, head, tail
    exp_polynomial p, r
    FMUL r, r, r
    exact_sum high, low, 1, head
    FADD low, low, tail
    FFMA low, r, p, low
.end

// 2^n = first * second: two factors, since 2^n itself may overflow or be subnormal.
.macro power_of_two first, second, rounded
    SHF.R.U32.HI first, RZ, 1, rounded
    IADD3 second, rounded, -first, RZ
    SHF.L.U32 first, first, 23, RZ
    SHF.L.U32 second, second, 23, RZ
.end

// y = y * 2^n, rounded once.
.macro scale y, rounded
    .reg first, second
    power_of_two first, second, rounded
    FMUL y, y, first
    FMUL y, y, second
.end

// y = 1 / (1 + e^-z). With E = e^-|z|, that is 1 / (1 + E), or E / (1 + E) for a negative z.
.macro logistic y, z
    .reg exponent, rounded, head, e, e_low, first, second, power, d, d_low, y_low
    .pred negative
    FSETP.LT.AND negative, PT, z, RZ, PT
    FMNMX.NAN exponent, -|z|, -105, !PT
    exponential rounded, head, e_low, exponent, RZ
    exact_sum e, e_low, head, e_low
    power_of_two first, second, rounded
    FMUL power, first, second
    precise_fma d, d_low, e, power, 1
    FFMA d_low, e_low, power, d_low
    FSEL e, e, 1, negative
    FSEL e_low, e_low, RZ, negative
    quotient y, y_low, e, e_low, d, d_low
    FADD y, y, y_low
@negative FMUL y, y, first
@negative FMUL y, y, second
.end
