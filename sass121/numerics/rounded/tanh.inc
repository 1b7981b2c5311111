// y = tanh x = -M / (M + 2), with M = e^(-2|x|) - 1
.include "exponential.inc"

.reg a, z, e, e_low, d, d_low, inverse, high, low, n
.reg.64 m
.pred ordinary, sure, small
    FSETP.GE.AND ordinary, PT, |x|, 0x1p-13, PT
    FADD y, x, -RZ                      // right for a tiny x, and for a NaN
@!ordinary BRA done
    FMNMX a, |x|, 10, PT                // from here on the result is 1
    FMUL z, a, -2
    fast_expm1 e, e_low, z, RZ
    FADD d, e, 2
    FADD d_low, -d, 2
    FADD d_low, d_low, e
    FADD d_low, d_low, e_low
    reciprocal inverse, d
    FMUL high, -e, inverse
    FFMA low, -high, d, -e
    FADD low, low, -e_low
    FFMA low, -high, d_low, low
    FMUL low, low, inverse
    round_pair y, sure, high, low, 1.25 * EXPM1_ERROR + 0x1p-39
    flip_sign y, x
@sure BRA done

    FSETP.LT.AND small, PT, a, 0.4375, PT
@small BRA series
    FADD z, a, a
    slow_logistic m, n, z
    IADD3 m.hi, m.hi, -(1 << 29), RZ    // 2 sigmoid(2a) - 1
    MOV n, -61
    BRA finish
series:
    odd_series m, n, "tanh", a
finish:
    round_fixed y, m, n
    flip_sign y, x
