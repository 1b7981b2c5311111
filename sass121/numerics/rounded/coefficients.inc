// Written by tools/derive_rounded.py. Change that script, not this file.

// Each is the sum of its parts.
.const LN2_HIGH = 0x1.62e430p-1
.const LN2_MIDDLE = -0x1.05c610p-29
.const LN2_LOW = -0x1.950d88p-54
.const PI_HIGH = 0x1.921fb6p+1
.const PI_MIDDLE = -0x1.777a5cp-24
.const PI_LOW = -0x1.ee59dap-49
.const LN2_SHORT = 0x1.62e400p-1  // times an exponent, it is exact
.const LN2_REST = 0x1.7f7d1cp-20

.const LOG2_E = 0x1.715476p+0
.const ONE_OVER_PI = 0x1.45f306p-2
.const SQRT_HALF = 0x1.6a09e6p-1
.const EXP_OVERFLOW = 0x1.62e430p+6  // the least x whose e^x is infinite
.const LN2_LESS_1 = 0xb17217f7d1cf79ac
.const LN4_LESS_1 = 0x62e42fefa39ef358

// Less the bits of d, it gives the bits of 1/d within 5.1%.
.const RECIPROCAL_SEED = 0x7ef311c3

// 2^233 / pi as an integer of nine words, high word first.
.const ONE_OVER_PI_0 = 0x00000000
.const ONE_OVER_PI_1 = 0x000000a2
.const ONE_OVER_PI_2 = 0xf9836e4e
.const ONE_OVER_PI_3 = 0x441529fc
.const ONE_OVER_PI_4 = 0x2757d1f5
.const ONE_OVER_PI_5 = 0x34ddc0db
.const ONE_OVER_PI_6 = 0x6295993c
.const ONE_OVER_PI_7 = 0x439041fe
.const ONE_OVER_PI_8 = 0x5163abde

// e^t, on [-0.3467, 0.3467]
.const EXP_ERROR = 0x1.3b784ap-38  // 2^-37.7
.macro exp_pair high, low, t
    .const has_t_low = 0
    .const first_step = 4
    .reg p[5]
    MOV p[4], f32_bits(0x1.9d9f94p-16)
    FFMA p[4], p[4], t, 0x1.a1892ep-13
    FFMA p[4], p[4], t, 0x1.6c19ccp-10
    FFMA p[4], p[4], t, 0x1.1110a0p-7
    pair_step 4, p[3], 0x1.555554p-5, -0x1.0b1f76p-30, 0
    pair_step 3, p[2], 0x1.555556p-3, -0x1.01f5cep-28, 0
    pair_step 2, p[1], 0x1.000000p-1, 0x1.3a3de8p-34, 0
    pair_step 1, p[0], 0x1.000000p+0, 0, 0
    pair_step 0, high, 0x1.000000p+0, 0, 0
.end

// 2^t, on [-0.5, 0.5]
.const EXP2_ERROR = 0x1.fd3306p-39  // 2^-38.0
.macro exp2_pair high, low, t
    .const has_t_low = 0
    .const first_step = 4
    .reg p[5]
    MOV p[4], f32_bits(0x1.6228f6p-20)
    FFMA p[4], p[4], t, 0x1.00db18p-16
    FFMA p[4], p[4], t, 0x1.430a48p-13
    FFMA p[4], p[4], t, 0x1.5d8748p-10
    pair_step 4, p[3], 0x1.3b2ab6p-7, 0x1.39d2f8p-34, 0
    pair_step 3, p[2], 0x1.c6b08ep-5, -0x1.5d4540p-32, 0
    pair_step 2, p[1], 0x1.ebfbe0p-3, -0x1.cf4060p-33, 0
    pair_step 1, p[0], 0x1.62e430p-1, -0x1.079d68p-29, 0
    pair_step 0, high, 0x1.000000p+0, 0, 0
.end

// (e^t - 1) / t, on [-0.3467, 0.3467]
.const EXPM1_ERROR = 0x1.f8f296p-37  // 2^-36.0
.macro expm1_pair high, low, t
    .const has_t_low = 0
    .const first_step = 3
    .reg p[4]
    MOV p[3], f32_bits(0x1.a0860ep-16)
    FFMA p[3], p[3], t, 0x1.a16ed6p-13
    FFMA p[3], p[3], t, 0x1.6c16e8p-10
    FFMA p[3], p[3], t, 0x1.1110b2p-7
    pair_step 3, p[2], 0x1.555556p-5, -0x1.85a592p-30, 0
    pair_step 2, p[1], 0x1.555556p-3, -0x1.180b40p-28, 0
    pair_step 1, p[0], 0x1.000000p-1, 0, 0
    pair_step 0, high, 0x1.000000p+0, 0, 0
.end

// log(1 + t) / t, on [-0.293, 0.4143]
.const LOG_ERROR = 0x1.23ca8ap-36  // 2^-35.8
.macro log_pair high, low, t
    .const has_t_low = 0
    .const first_step = 6
    .reg p[7]
    MOV p[6], f32_bits(0x1.6fc180p-5)
    FFMA p[6], p[6], t, -0x1.615722p-4
    FFMA p[6], p[6], t, 0x1.647fbep-4
    FFMA p[6], p[6], t, -0x1.5295b2p-4
    FFMA p[6], p[6], t, 0x1.6ede86p-4
    FFMA p[6], p[6], t, -0x1.995afcp-4
    FFMA p[6], p[6], t, 0x1.c7744ep-4
    FFMA p[6], p[6], t, -0x1.000352p-3
    pair_step 6, p[5], 0x1.2490e2p-3, 0x1.58641ep-28, 0
    pair_step 5, p[4], -0x1.55553cp-3, 0x1.546484p-30, 0
    pair_step 4, p[3], 0x1.9999a0p-3, -0x1.d70990p-28, 0
    pair_step 3, p[2], -0x1.000000p-2, -0x1.e1e1c2p-30, 0
    pair_step 2, p[1], 0x1.555556p-2, -0x1.5d0ff8p-27, 0
    pair_step 1, p[0], -0x1.000000p-1, 0, 0
    pair_step 0, high, 0x1.000000p+0, 0, 0
.end

// log2(1 + t) / t, on [-0.293, 0.4143]
.const LOG2_ERROR = 0x1.41f05ep-36  // 2^-35.7
.macro log2_pair high, low, t
    .const has_t_low = 0
    .const first_step = 6
    .reg p[7]
    MOV p[6], f32_bits(0x1.029feep-4)
    FFMA p[6], p[6], t, -0x1.f9d846p-4
    FFMA p[6], p[6], t, 0x1.0254bap-3
    FFMA p[6], p[6], t, -0x1.ea06ecp-4
    FFMA p[6], p[6], t, 0x1.087bf2p-3
    FFMA p[6], p[6], t, -0x1.272ae0p-3
    FFMA p[6], p[6], t, 0x1.488d0ap-3
    FFMA p[6], p[6], t, -0x1.715b9ap-3
    pair_step 6, p[5], 0x1.a61546p-3, 0x1.85d3b4p-28, 0
    pair_step 5, p[4], -0x1.ec7062p-3, 0x1.07bbc2p-28, 0
    pair_step 4, p[3], 0x1.2776cap-2, -0x1.8453eep-27, 0
    pair_step 3, p[2], -0x1.715476p-2, -0x1.69f7c8p-27, 0
    pair_step 2, p[1], 0x1.ec709ep-2, -0x1.0aff24p-28, 0
    pair_step 1, p[0], -0x1.715476p-1, -0x1.4a3316p-27, 0
    pair_step 0, high, 0x1.715476p+0, 0x1.4ae23ap-26, 0
.end

// sin(r) / r, for t = r^2, on [0, 2.53]
.const SIN_ERROR = 0x1.30507ep-37  // 2^-36.8
.macro sin_pair high, low, t, t_low
    .const has_t_low = 1
    .const first_step = 3
    .reg p[4]
    MOV p[3], f32_bits(0x1.527346p-33)
    FFMA p[3], p[3], t, -0x1.adfe64p-26
    FFMA p[3], p[3], t, 0x1.71dcdcp-19
    pair_step 3, p[2], -0x1.a019fcp-13, -0x1.ac4e66p-38, 0
    pair_step 2, p[1], 0x1.111112p-7, -0x1.ed72acp-32, 0
    pair_step 1, p[0], -0x1.555556p-3, 0x1.5577a0p-28, 0
    pair_step 0, high, 0x1.000000p+0, 0, 0
.end

// -log(erfc(t)) / t, on [0, 4]
.const ERF_ERROR = 0x1.11cce4p-36  // 2^-35.9
.macro erf_pair high, low, t
    .const has_t_low = 0
    .const first_step = 7
    .reg p[8]
    MOV p[7], f32_bits(0x1.5a76a0p-30)
    FFMA p[7], p[7], t, -0x1.1d2978p-25
    FFMA p[7], p[7], t, 0x1.ab9c12p-22
    FFMA p[7], p[7], t, -0x1.80d422p-19
    FFMA p[7], p[7], t, 0x1.c8a0b6p-17
    FFMA p[7], p[7], t, -0x1.67ab40p-15
    FFMA p[7], p[7], t, 0x1.42853cp-14
    pair_step 7, p[6], 0x1.123934p-12, -0x1.74794cp-39, 0x1.000000p-12
    pair_step 6, p[5], -0x1.3338d4p-11, -0x1.9697ecp-38, 0
    pair_step 5, p[4], 0x1.378924p-7, -0x1.a9adc0p-34, 0x1.000000p-7
    pair_step 4, p[3], 0x1.f24f68p-8, 0x1.c438f4p-34, 0x1.000000p-7
    pair_step 3, p[2], -0x1.3966b0p-6, -0x1.66a18cp-31, 0
    pair_step 2, p[1], 0x1.349e9cp-1, 0x1.b043fap-27, 0x1.000000p-1
    pair_step 1, p[0], 0x1.45f306p-1, 0x1.b7e7c2p-26, 0
    pair_step 0, high, 0x1.120dd8p+4, -0x1.5f7abcp-21, 0x1.000000p+4
.end

// Phi(-a) e^(a^2/2), for t = 1 / (a + 4) - 0.15625, on [-0.0896, 0.0938]
.const GELU_ERROR = 0x1.50197cp-37  // 2^-36.6
.macro gelu_pair high, low, t, t_low
    .const has_t_low = 1
    .const first_step = 9
    .reg p[10]
    MOV p[9], f32_bits(-0x1.a1caa6p+18)
    FFMA p[9], p[9], t, 0x1.36eb36p+19
    FFMA p[9], p[9], t, 0x1.6514f2p+13
    FFMA p[9], p[9], t, -0x1.6bb66ep+16
    FFMA p[9], p[9], t, 0x1.01586ap+12
    pair_step 9, p[8], 0x1.7829f0p+13, 0x1.9743b8p-12, 0
    pair_step 8, p[7], 0x1.e7e896p+12, -0x1.f80d78p-15, 0x1.000000p+13
    pair_step 7, p[6], -0x1.c5ebdap+10, -0x1.dda4f4p-16, 0
    pair_step 6, p[5], 0x1.c7cc1cp+10, 0x1.1e88bep-16, 0x1.000000p+11
    pair_step 5, p[4], 0x1.0f516ap+8, 0x1.410136p-17, 0
    pair_step 4, p[3], 0x1.547a34p+7, 0x1.f7e48cp-18, 0
    pair_step 3, p[2], 0x1.ba2154p+5, -0x1.986c02p-21, 0
    pair_step 2, p[1], 0x1.87531cp+3, -0x1.ce86b6p-22, 0
    pair_step 1, p[0], 0x1.fc2b2ap+0, -0x1.a777acp-25, 0
    pair_step 0, high, 0x1.12b136p+1, 0x1.9b28e4p-24, 0x1.000000p+1
.end

// e^t, on [-0.3467, 0.3467]
// 62 bits after the point; relative error 2^-60.4
.macro exp_fixed p, t
    .reg t_top
    top_word t_top, t
    set_fixed p, 0x000000023f16c2de
    fixed_step 0x0000001af7890e0e
    fixed_step 0x00000127e4cc0691
    fixed_step 0x00000b8eef3a5d85
    fixed_step 0x00006806806b728a
    fixed_step 0x0003403403701f22
    fixed_step 0x0016c16c16c14d60
    fixed_step 0x008888888886da6d
    fixed_step 0x02aaaaaaaaaaab21
    fixed_step 0x0aaaaaaaaaaab122
    fixed_step 0x2000000000000000
    fixed_step 0x3ffffffffffffff9
    fixed_step 0x4000000000000000
.end

// log(1 + t) / t, on [-0.293, 0.4143]
// 62 bits after the point; relative error 2^-60.6
.macro log_fixed p, t
    .reg t_top
    top_word t_top, t
    set_fixed p, 0xfeb1cc91a71793bf
    fixed_step 0x0343423d9a54419a
    fixed_step 0xfc3f0edbdc94b952
    fixed_step 0x0335bc7e293cd79d
    fixed_step 0xfcf4261a723306ef
    fixed_step 0x034eb48978800905
    fixed_step 0xfc6e9e00eaf19adf
    fixed_step 0x03c5f8d7d3d769f5
    fixed_step 0xfc0012191e564e3c
    fixed_step 0x04441787a647d355
    fixed_step 0xfb6db8bccc94b1d0
    fixed_step 0x04ec50f39a09283b
    fixed_step 0xfaaaaa7dd50cf6a4
    fixed_step 0x05d1744be7990653
    fixed_step 0xf999999b4d48363d
    fixed_step 0x071c71c77065df49
    fixed_step 0xf7fffffff74b9827
    fixed_step 0x0924924923a1ba4c
    fixed_step 0xf5555555556c54be
    fixed_step 0x0cccccccccce33f0
    fixed_step 0xefffffffffffe51f
    fixed_step 0x155555555555547f
    fixed_step 0xe00000000000000a
    fixed_step 0x4000000000000001
.end

// log2(1 + t) / t, on [-0.293, 0.4143]
// 62 bits after the point; relative error 2^-61.1
.macro log2_fixed p, t
    .reg t_top
    top_word t_top, t
    set_fixed p, 0xfe1dd99a99f205e5
    fixed_step 0x04b5060e9616a6e7
    fixed_step 0xfa95a75fa36f78f9
    fixed_step 0x04a183cf813dfb57
    fixed_step 0xfb9ae9a02cdc545f
    fixed_step 0x04c58994bc9a78b7
    fixed_step 0xfada446500a536d4
    fixed_step 0x05719a6337ff32b6
    fixed_step 0xfa3ac842e275089e
    fixed_step 0x06278e3b02e9e473
    fixed_step 0xf967a52bd9d7a9c2
    fixed_step 0x071a40803582baee
    fixed_step 0xf84e3d4842cbdf73
    fixed_step 0x0864d40bfe9d6f8e
    fixed_step 0xf6c449d9fcc06f35
    fixed_step 0x0a42589f371fde3a
    fixed_step 0xf4755c4d5daf980c
    fixed_step 0x0d30bb153c145f5b
    fixed_step 0xf09c7b11e31f2f02
    fixed_step 0x12776c50ef9e0499
    fixed_step 0xe8eab89ad47cdb22
    fixed_step 0x1ec709dc3a03fc3f
    fixed_step 0xd1d57135a8fa03df
    fixed_step 0x5c551d94ae0bf85e
.end

// sin(pi g) / g, for t = g^2, on [0, 0.25]
// 60 bits after the point; relative error 2^-60.3
.macro sin_fixed p, t
    .reg t_top
    top_word t_top, t
    set_fixed p, 0xfffffffa04acca38
    fixed_step 0x000000d55df1c0b0
    fixed_step 0xffffe9052b777ada
    fixed_step 0x0001e8f4338e03a7
    fixed_step 0xffe1cf8b023adf17
    fixed_step 0x0150783487ec199b
    fixed_step 0xf6696998cea15473
    fixed_step 0x28cd78ceeb55c330
    fixed_step 0xad510c676906b507
    fixed_step 0x3243f6a8885a308e
.end

// tanh(a) / a, for t = a^2, on [0, 0.19140625]
// 62 bits after the point; relative error 2^-60.8
.macro tanh_fixed p, t
    .reg t_top
    top_word t_top, t
    set_fixed p, 0x00010c7d407390f8
    fixed_step 0xfffc4ee1a45efcaf
    fixed_step 0x00099c79ba46cd99
    fixed_step 0xffe82803445c8821
    fixed_step 0x003ada40a0268d6c
    fixed_step 0xff6ec8e90f4e3c00
    fixed_step 0x01664f485bb65157
    fixed_step 0xfc8bc8bc8cb6bd9a
    fixed_step 0x0888888888859f39
    fixed_step 0xeaaaaaaaaaaaae3b
    fixed_step 0x4000000000000000
.end

// erf(a) / a, for t = a^2, on [0, 0.19140625]
// 62 bits after the point; relative error 2^-61.4
.macro erf_fixed p, t
    .reg t_top
    top_word t_top, t
    set_fixed p, 0xffffff5ed0cda5d9
    fixed_step 0x000006e1c7ae955a
    fixed_step 0xffffc16701d4e34b
    fixed_step 0x0001f9a2f9cf0016
    fixed_step 0xfff1fe9263c918e4
    fixed_step 0x005596f34368e241
    fixed_step 0xfe47d31ced78c124
    fixed_step 0x0738bc86810af2d7
    fixed_step 0xe7ed8b94fc861947
    fixed_step 0x48375d410a6db447
.end

// erfc(a) e^(a^2), for t = (a - 2.25) / 4, on [-0.4532, 0.4375]
// 60 bits after the point; relative error 2^-56.0
.macro erfc_fixed p, t
    .reg t_top
    top_word t_top, t
    set_fixed p, 0x097dc631c6f7a106
    fixed_step 0xf5b01aa54a384d1b
    fixed_step 0xff3722922bcec106
    fixed_step 0xfe2d5b66539cc66d
    fixed_step 0x0ba33d28aaf5ddfe
    fixed_step 0xf360badfbf47a8a3
    fixed_step 0x0bac7b553af1b818
    fixed_step 0xf14d218a87f08711
    fixed_step 0x126a59ab797986e2
    fixed_step 0xeaa4180e9241b1f3
    fixed_step 0x18661250b351af36
    fixed_step 0xe455d650a68c9aa5
    fixed_step 0x1ed98dbaf481b329
    fixed_step 0xde362446834ecf2a
    fixed_step 0x245ae36e44ed8792
    fixed_step 0xd999dbe40154cd24
    fixed_step 0x27c6f9986042929b
    fixed_step 0xd7a02f05645d08ae
    fixed_step 0x281cf1b66e39d860
    fixed_step 0xd908cb4e404bd2e9
    fixed_step 0x24f5e8522e59eeee
    fixed_step 0xddd0b33356e98066
    fixed_step 0x1ec773cc8fad1b43
    fixed_step 0xe512814366909489
    fixed_step 0x16d7743d3b303439
    fixed_step 0xed42dae44d0eccc3
    fixed_step 0x0ed2caab0fbe8cc3
    fixed_step 0xf4bbe033732f4450
    fixed_step 0x0830ab38712d3d70
    fixed_step 0xfa563cb51322fbc2
    fixed_step 0x03b2888dac4f263a
.end

// Phi(-a) e^(a^2/2), for t = 0.75 (a - 2.5) / (a + 4), on [-0.4688, 0.4865]
// 62 bits after the point; relative error 2^-55.5
.macro gelu_fixed p, t
    .reg t_top
    top_word t_top, t
    set_fixed p, 0xfffffc506e2d6e49
    fixed_step 0xffffcd463c21ace3
    fixed_step 0xffffdd390f51f313
    fixed_step 0x00007e232f6f16d0
    fixed_step 0x0000bf9efeb7c941
    fixed_step 0xffffa31b84dc3bc7
    fixed_step 0xfffe1493357856c5
    fixed_step 0xfffeee1c68cadfa6
    fixed_step 0x0003462f6d6733f2
    fixed_step 0x0005510f70824748
    fixed_step 0xfffc6b18e34722b9
    fixed_step 0xfff04e2143492985
    fixed_step 0xffffd487f921cd5f
    fixed_step 0x002a4da11576dd0a
    fixed_step 0x000e19ca53a4b003
    fixed_step 0xff8263dcd6268731
    fixed_step 0xffdee885af0dda4d
    fixed_step 0x01c423cae5523091
    fixed_step 0xff12cb6a83be6e83
    fixed_step 0xf99f8fa8f5b3c565
    fixed_step 0x12eb30644bd1ede9
    fixed_step 0xe25dc480d61fa8d0
    fixed_step 0x1fdfde51fbb0db69
    fixed_step 0xe6b30fe59f5bbe76
    fixed_step 0x090b92918b805c37
.end
