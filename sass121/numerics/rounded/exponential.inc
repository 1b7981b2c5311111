// The exponential, for exp, exp2, sigmoid, tanh, erf and gelu.
.include "coefficients.inc"
.include "pairs.inc"
.include "fixed.inc"

// z = n LN2_HIGH + head, exactly, for |z| < 110. `rounded` is n + ROUNDER.
.macro reduce rounded, n, head, z
    MOV rounded, f32_bits(ROUNDER)
    FFMA rounded, z, LOG2_E, rounded
    FADD n, rounded, -ROUNDER
    FFMA head, n, -LN2_HIGH, z
.end

.macro power_of_two power, rounded
    LEA power, rounded, f32_bits(1), 23
.end

// e^(z + z_low) = 2^n (high, low), for |z_low| <= 2^-19, within EXP_ERROR + 2^-38.
.macro fast_exponential rounded, high, low, z, z_low
    .reg n, head, tail
    reduce rounded, n, head, z
    FFMA tail, n, -LN2_MIDDLE, z_low
    exp_pair high, low, head
    FFMA low, high, tail, low
.end

// (high, low) = e^(z + z_low) - 1, for -21 < z < 0, within EXPM1_ERROR + 2^-41.
.macro fast_expm1 high, low, z, z_low
    .reg rounded, n, head, tail, p, p_low, e, e_low, power, base, lost
    reduce rounded, n, head, z
    FFMA tail, n, -LN2_MIDDLE, z_low
    expm1_pair p, p_low, head
    pair_times e, e_low, p, p_low, head
    FFMA tail, e, tail, tail
    FADD e_low, e_low, tail

    power_of_two power, rounded         // the result is 2^n e + (2^n - 1)
    FADD base, power, -1
    FADD lost, base, 1
    FADD lost, power, -lost
    FFMA high, e, power, base
    FADD low, base, -high
    FFMA low, e, power, low
    FFMA lost, e_low, power, lost
    FADD low, low, lost
.end

// e^(z + z_low) = 2^n m, with m as Q62 and n an integer, within 2^-60.
.macro slow_exponential m, n, z, z_low
    .reg rounded, count, head, middle, low
    .reg.64 t
    reduce rounded, count, head, z
    IADD3 n, rounded, -f32_bits(ROUNDER), RZ
    exact_product middle, low, count, -LN2_MIDDLE
    FFMA low, count, -LN2_LOW, low
    from_float t, head
.for part in middle, low, z_low
    add_float t, part, 0x1p32
.end
    exp_fixed m, t
.end

// 1 / (1 + e^-z) = 2^n m, with m as Q62, for 2^-11 <= |z| < 110. For z > 0, n is 0.
// With E = e^-|z|, that is 1 / (1 + E), or E / (1 + E) for a negative z.
.macro slow_logistic m, n, z
    .reg exponent
    .reg.64 above, below
    .pred positive
    FADD exponent, -|z|, -RZ
    slow_exponential below, n, exponent, RZ
    SHF.R.S64 above.lo, below.lo, 2, below.hi
    SHF.R.S32.HI above.hi, RZ, 2, below.hi
    scale_down below, n
    IADD3 below.hi, below.hi, 1 << 30, RZ
    FSETP.GT.AND positive, PT, z, RZ, PT
@positive MOV above.lo, RZ
@positive MOV above.hi, 1 << 28
@positive MOV n, RZ
    divide m, above, below
.end
