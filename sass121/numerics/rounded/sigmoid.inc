// y = 1 / (1 + e^-x)
.include "exponential.inc"

.reg rounded, power, e, e_low, larger, smaller, d, d_low, high, low, n
.reg.64 m
.pred tiny, ordinary, sure, inside
    FSETP.LT.AND tiny, PT, |x|, 0x1p-11, PT
    FSETP.LT.AND ordinary, PT, |x|, 64, !tiny
@!ordinary BRA rare
    fast_exponential rounded, e, e_low, -x, RZ
    power_of_two power, rounded
    FMUL e, e, power
    FMNMX larger, e, 1, !PT
    FMNMX smaller, e, 1, PT
    exact_sum d, d_low, larger, smaller
    FFMA d_low, e_low, power, d_low
    reciprocal high, d
    reciprocal_low low, high, d, d_low
    round_pair y, sure, high, low, EXP_ERROR + 0x1p-39
@sure BRA done

rare:
    FMNMX.NAN y, x, RZ, !PT
    FMNMX.NAN y, y, 1, PT               // 0, 1 or a NaN
    // Near 0 the value is 1/2 + x/4 - x^3/48. The last term only breaks ties, as this factor does.
    MOV low, f32_bits(0.25 - 0x1p-26)
@tiny FFMA y, x, low, 0.5
    FSETP.GT.AND inside, PT, x, -104, !tiny
    FSETP.LT.AND inside, PT, x, 18, inside
@!inside BRA done
    slow_logistic m, n, x
    IADD3 n, n, -62, RZ
    round_fixed y, m, n
