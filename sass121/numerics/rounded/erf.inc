// y = erf x. The fast path takes it as 1 - e^(-a P(a)), for a = |x|.
.include "exponential.inc"

.reg a, p, p_low, z, z_low, high, low, n
.reg.64 t, e, m
.pred ordinary, sure, inside, small
    FMNMX a, |x|, 4, PT                 // from here on the result is 1
    FSETP.GE.AND ordinary, PT, |x|, 0x1p-80, PT
@!ordinary BRA rare
    erf_pair p, p_low, a
    pair_times z, z_low, p, p_low, -a
    fast_expm1 high, low, z, z_low
    round_pair y, sure, -high, -low, ERF_ERROR + EXPM1_ERROR + 0x1p-39
    flip_sign y, x
@sure BRA done

rare:
    FADD y, x, x                        // a zero or a NaN
    FSETP.GT.AND inside, PT, |x|, RZ, PT
@!inside BRA done
    FSETP.LT.AND small, PT, a, 0.4375, PT
@small BRA series
    FADD high, a, -2.25
    FADD low, high, 2.25
    FADD low, a, -low
    set_fixed t, 0
    add_float t, high, 0x1p30
    add_float t, low, 0x1p30
    erfc_fixed m, t
    times_four m
    exact_product z, z_low, a, -a
    slow_exponential e, n, z, z_low
    multiply_add m, m, e, RZ
    one_minus m, n
    MOV n, -60
    BRA finish
series:
    odd_series m, n, "erf", a
finish:
    round_fixed y, m, n
    flip_sign y, x
