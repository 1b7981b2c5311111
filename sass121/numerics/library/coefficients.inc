// Written by tools/derive_coefficients.py. Change that script, not this file.

// Each _LOW is what the rounding to float32 took from its _HIGH.
.const LN2_HIGH = 0x1.62e430p-1
.const LN2_LOW = -0x1.05c610p-29
.const LOG2_E_HIGH = 0x1.715476p+0
.const LOG2_E_LOW = 0x1.4ae0c0p-26
.const HALF_PI_HIGH = 0x1.921fb6p+0
.const HALF_PI_LOW = -0x1.777a5cp-25
.const SQRT_HALF = 0x1.6a09e6p-1

// Less the bits of d, it gives the bits of 1/d within 5.1%, as much above as below.
.const RECIPROCAL_SEED = 0x7ef311c3

// 2/pi * 2^200 as a 256-bit integer, high word first.
.const TWO_OVER_PI_0 = 0x00000000
.const TWO_OVER_PI_1 = 0x000000a2
.const TWO_OVER_PI_2 = 0xf9836e4e
.const TWO_OVER_PI_3 = 0x441529fc
.const TWO_OVER_PI_4 = 0x2757d1f5
.const TWO_OVER_PI_5 = 0x34ddc0db
.const TWO_OVER_PI_6 = 0x6295993c
.const TWO_OVER_PI_7 = 0x439041fe

// e^t = 1 + t + t^2 P(t)
// Relative error 2^-28.2 for t in [-0.347, 0.347].
.macro exp_polynomial p, t
    MOV p, f32_bits(0x1.6a5e30p-10)
    FFMA p, p, t, 0x1.123ad0p-7
    FFMA p, p, t, 0x1.5558a2p-5
    FFMA p, p, t, 0x1.555490p-3
    FFMA p, p, t, 0x1.fffffcp-2
.end

// 2^t = 1 + t P(t)
// Relative error 2^-32.4 for t in [-0.5, 0.5].
.macro exp2_polynomial p, t
    MOV p, f32_bits(0x1.e5c2b6p-17)
    FFMA p, p, t, 0x1.44227cp-13
    FFMA p, p, t, 0x1.5da0f0p-10
    FFMA p, p, t, 0x1.3b2a4ap-7
    FFMA p, p, t, 0x1.c6b072p-5
    FFMA p, p, t, 0x1.ebfbe0p-3
    FFMA p, p, t, 0x1.62e430p-1
.end

// log(1 + t) = t - t^2/2 + t^3 P(t)
// Relative error 2^-30.3 for t in [-0.293, 0.4143].
.macro log_polynomial p, t
    MOV p, f32_bits(0x1.13ca58p-4)
    FFMA p, p, t, -0x1.dda7aap-4
    FFMA p, p, t, 0x1.e6dfdcp-4
    FFMA p, p, t, -0x1.fc3c86p-4
    FFMA p, p, t, 0x1.233ab8p-3
    FFMA p, p, t, -0x1.555b92p-3
    FFMA p, p, t, 0x1.99a47ap-3
    FFMA p, p, t, -0x1.000008p-2
    FFMA p, p, t, 0x1.555548p-2
.end

// sin x = x + x t P(t), t = x^2
// Relative error 2^-32.3 for t in [0, 0.617].
.macro sin_polynomial p, t
    MOV p, f32_bits(0x1.7864bep-19)
    FFMA p, p, t, -0x1.a04a74p-13
    FFMA p, p, t, 0x1.111166p-7
    FFMA p, p, t, -0x1.555556p-3
.end

// cos x = 1 - t/2 + t^2 P(t), t = x^2
// Relative error 2^-33.0 for t in [0, 0.617].
.macro cos_polynomial p, t
    MOV p, f32_bits(0x1.99e910p-16)
    FFMA p, p, t, -0x1.6c0c2ap-10
    FFMA p, p, t, 0x1.55554ap-5
.end

// tanh x = x + x t P(t), t = x^2
// Relative error 2^-32.4 for t in [0, 0.390625].
.macro tanh_polynomial p, t
    MOV p, f32_bits(0x1.1abf18p-9)
    FFMA p, p, t, -0x1.0c85f2p-7
    FFMA p, p, t, 0x1.63ac98p-6
    FFMA p, p, t, -0x1.b9f21ap-5
    FFMA p, p, t, 0x1.11107cp-3
    FFMA p, p, t, -0x1.555554p-2
.end

// erf x = x + x P(t), t = x^2
// Relative error 2^-30.1 for t in [0, 0.765625].
.macro erf_polynomial p, t
    MOV p, f32_bits(0x1.6c8874p-14)
    FFMA p, p, t, -0x1.aea3b4p-11
    FFMA p, p, t, 0x1.553c56p-8
    FFMA p, p, t, -0x1.b81962p-6
    FFMA p, p, t, 0x1.ce2e76p-4
    FFMA p, p, t, -0x1.812744p-2
    FFMA p, p, t, 0x1.06eba8p-3
.end

// erf x = 1 - e^(-x^2) P(t), t = x - 1
// Relative error 2^-26.9 for t in [-0.125, 3].
.macro erfc_polynomial p, t
    MOV p, f32_bits(0x1.38aa5ap-13)
    FFMA p, p, t, -0x1.5c2322p-10
    FFMA p, p, t, 0x1.6e209ep-8
    FFMA p, p, t, -0x1.0536e2p-6
    FFMA p, p, t, 0x1.3277ecp-5
    FFMA p, p, t, -0x1.448296p-4
    FFMA p, p, t, 0x1.3c28d4p-3
    FFMA p, p, t, -0x1.17c4e8p-2
    FFMA p, p, t, 0x1.b5d878p-2
.end

// Phi(-a) = e^(-a^2/2) (0.625 + P(t)) / (a + 1.5), t = a / (a + 1.5) - 0.5
// Relative error 2^-26.8 for t in [-0.5, 0.40625].
.macro gelu_polynomial p, t
    MOV p, f32_bits(0x1.2e37cep-2)
    FFMA p, p, t, 0x1.dfe840p-2
    FFMA p, p, t, 0x1.1552e0p-3
    FFMA p, p, t, -0x1.0d4d04p-2
    FFMA p, p, t, -0x1.6499d0p-2
    FFMA p, p, t, -0x1.4046b6p-3
    FFMA p, p, t, 0x1.05962ap-3
    FFMA p, p, t, 0x1.210f8cp-2
    FFMA p, p, t, 0x1.25357cp-3
    FFMA p, p, t, -0x1.d70138p-3
    FFMA p, p, t, -0x1.8f904ep-2
    FFMA p, p, t, -0x1.f5dfdep-8
.end
