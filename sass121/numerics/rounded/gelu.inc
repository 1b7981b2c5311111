// y = x Phi(x). With a = |x|, the tail Phi(-a) is e^(-a^2/2) times a polynomial in 1 / (a + 4).
// Phi(x) is that tail for a negative x, and 1 less it otherwise, so nothing cancels.
.include "exponential.inc"

// (z, z_low) = -x^2 / 2
.macro exponent z, z_low
    .reg half
    FMUL half, x, -0.5
    exact_product z, z_low, half, x
.end

.reg d, d_low, u, t, t_low, p, p_low, z, z_low, rounded, e, e_low, power, tail, tail_low
.reg high, low, n
.reg.64 above, below, w, factor, m
.pred tiny, ordinary, positive, sure, inside
    FSETP.LT.AND tiny, PT, |x|, 0x1p-26, PT
    FSETP.LT.AND ordinary, PT, |x|, 11, !tiny
    FSETP.GT.AND positive, PT, x, RZ, PT
@!ordinary BRA rare
    FADD d, |x|, 4
    FADD d_low, d, -4
    FADD d_low, |x|, -d_low
    reciprocal u, d
    FADD t, u, -0.15625
    FADD u, t, 0.15625                  // exact, where the line above may not be
    reciprocal_low t_low, u, d, d_low
    gelu_pair p, p_low, t, t_low

    exponent z, z_low
    fast_exponential rounded, e, e_low, z, z_low
    power_of_two power, rounded
    pair_times tail, tail_low, p, p_low, e
    FFMA tail_low, p_low, e_low, tail_low
    FFMA tail_low, p, e_low, tail_low
    FMUL p, tail, power
    FMUL p_low, tail_low, power
@positive FADD p, -p, 1
@positive FADD d, -p, 1
@positive FFMA d, -tail, power, d
@positive FADD p_low, d, -p_low
    pair_times high, low, p, p_low, x
    round_pair y, sure, high, low, GELU_ERROR + EXP_ERROR + 0x1p-37
@sure BRA done

rare:
    FMNMX.NAN y, x, -RZ, !PT            // -0, x or a NaN
@tiny FMUL.RP y, x, 0.5                 // the value is a little over x / 2, which may be a tie
    FSETP.GT.AND inside, PT, x, -14.5, !tiny
    FSETP.LT.AND inside, PT, x, 6, inside
@!inside BRA done
    set_fixed below, 4 << 58            // a + 4 and 0.75 (a - 2.5), as Q58
    add_float below, |x|, 0x1p26
    set_fixed above, (1 << 64) - (15 << 55)
    add_float above, |x|, 0x1p25
    add_float above, |x|, 0x1p24
    divide w, above, below
    gelu_fixed m, w
    exponent z, z_low
    slow_exponential factor, n, z, z_low
    multiply_add m, m, factor, RZ
@!positive BRA finish
    one_minus m, n
    MOV n, RZ
finish:
    IADD3 n, n, -60, RZ
    times_float m, n, x
    round_fixed y, m, n
    flip_sign y, x
