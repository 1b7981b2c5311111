// y = e^x
.include "exponential.inc"

.reg rounded, high, low, n
.reg.64 m
.pred ordinary, sure, inside
    FSETP.LT.AND ordinary, PT, |x|, 87, PT
@!ordinary BRA rare
    fast_exponential rounded, high, low, x, RZ
    round_pair y, sure, high, low, EXP_ERROR + 0x1p-40
    LEA y, rounded, y, 23
@sure BRA done

rare:
    FMNMX.NAN y, x, RZ, !PT
    FMUL y, y, 0x1p127                  // 0, infinity or a NaN
    FSETP.GT.AND inside, PT, x, -104, PT
    FSETP.LT.AND inside, PT, x, EXP_OVERFLOW, inside
@!inside BRA done
    slow_exponential m, n, x, RZ
    IADD3 n, n, -62, RZ
    round_fixed y, m, n
