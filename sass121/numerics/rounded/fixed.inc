// The arithmetic of the slow paths: signed 64-bit fixed point. "Q62" has 62 bits after the point.
// A complement stands in for a negation, which costs one unit in the last place.

.macro set_fixed result, value
    MOV result.lo, value & 0xffffffff
    MOV result.hi, value >> 32
.end

// The high word, as it is when the low word counts as signed. The value is under 2^63 - 2^31.
.macro top_word top, value
    LEA.HI top, value.lo, value.hi, RZ, 1
.end

// result = a * b / 2^64 + addend, between 1.25 too low and 0.25 too high.
.macro multiply_by_words result, a, b_top, b_low, addend
    .reg a_top, middle
    .reg.64 cross
    top_word a_top, a
    IMAD.WIDE cross, a_top, b_low, RZ
    IMAD.HI middle, a.lo, b_top, cross
    IMAD.WIDE result, a_top, b_top, addend
    IMAD.WIDE result, middle, 1, result
.end

.macro multiply_add result, a, b, addend
    .reg b_top
    top_word b_top, b
    multiply_by_words result, a, b_top, b.lo, addend
.end

// A step of Horner's rule in the polynomials of coefficients.inc, whose names it uses. t is Q64.
.macro fixed_step coefficient
    .reg.64 c
    set_fixed c, coefficient
    multiply_by_words p, p, t_top, t.lo, c
.end

// sum += value * scale * 2^32, for a float whose product with `scale` is under 2^31 in size.
.macro add_float sum, value, scale
    .reg scaled, whole, part
    FMUL scaled, value, scale
    F2I.TRUNC.NTZ whole, scaled
    I2FP.F32.S32 part, whole
    FADD part, scaled, -part
    FMUL part, part, 0x1p31
    F2I.TRUNC.NTZ part, part
    IADD3 sum.hi, sum.hi, whole, RZ
    IMAD.WIDE sum, part, 2, sum
.end

// result = value as Q64, for a float under 1/2 in size.
.macro from_float result, value
    set_fixed result, 0
    add_float result, value, 0x1p32
.end

// value = value * 2^n, for n <= 0.
.macro scale_down value, n
    .reg count
    .pred beyond
    IADD3 count, -n, RZ, RZ
    ISETP.GT.AND beyond, PT, count, 63, PT
@beyond MOV count, 63
    SHF.R.S64 value.lo, value.lo, count, value.hi
    SHF.R.S32.HI value.hi, RZ, count, value.hi
.end

.macro times_four value
    SHF.L.U32.HI value.hi, value.lo, 2, value.hi
    SHF.L.U32 value.lo, value.lo, 2, RZ
.end

.macro complement result, value
    LOP3.LUT result.lo, value.lo, RZ, RZ, NOT_A, !PT
    LOP3.LUT result.hi, value.hi, RZ, RZ, NOT_A, !PT
.end

// value = 1 - value * 2^n, in Q60, for n <= 0.
.macro one_minus value, n
    scale_down value, n
    complement value, value
    IADD3 value.hi, value.hi, 1 << 28, RZ
.end

// q = n / d as Q64, for d >= 2^60 and |n| < d / 2. Each round gains 22 bits.
.macro divide q, n, d
    .reg.64 negated, rest
    .reg size, inverse, top, bottom
    I2FP.F32.S32 size, d.hi
    reciprocal inverse, size
    complement negated, d
    set_fixed q, 0
.repeat 3
    multiply_add rest, q, negated, n
    top_word top, rest
    I2FP.F32.S32 top, top
    I2FP.F32.S32 bottom, rest.lo
    FFMA top, top, 0x1p32, bottom
    add_float q, top, inverse
.end
.end

// Multiplies m 2^exponent by the size of a float, which is neither 0 nor over 2^95. m is positive.
.macro times_float m, exponent, value
    .reg normal, word, carry
    FMUL normal, |value|, 0x1p32
    SHF.R.U32.HI word, RZ, 23, normal
    IADD3 exponent, exponent, -126 - 32, word
    SHF.L.U32 word, normal, 8, RZ
    LOP3.LUT word, word, SIGN_BIT, RZ, A_OR_B, !PT
    IMAD.HI.U32 carry, m.lo, word, RZ
    IMAD.WIDE.U32 m, m.hi, word, RZ
    IMAD.WIDE.U32 m, carry, 1, m
.end

// y = m 2^exponent, rounded once, even if it is subnormal. m >= 2^32, and the value is under 2^128.
// No exact result is a tie, so halves may round up.
.macro round_fixed y, m, exponent
    .reg zeros, top, field, dropped
    .pred subnormal
    FLO.U32.SH zeros, m.hi
    SHF.L.U32.HI top, m.lo, zeros, m.hi
    IADD3 field, exponent, 63 + 126, -zeros     // the leading bit adds the missing 1
    MOV dropped, 7
    ISETP.LT.AND subnormal, PT, field, RZ, PT
@subnormal IADD3 dropped, -field, 7, RZ
@subnormal MOV field, RZ
    SHF.R.U32.HI top, RZ, dropped, top
    IADD3 top, top, 1, RZ
    SHF.R.U32.HI top, RZ, 1, top
    LEA y, field, top, 23
.end

// m 2^exponent = a P(a^2), for 0 < a < 1/2 and the Q62 polynomial of that name.
.macro odd_series m, exponent, name, a
    .reg.64 t
    from_float t, a
    multiply_add t, t, t, RZ
    ${name}_fixed m, t
    MOV exponent, -62
    times_float m, exponent, a
.end
