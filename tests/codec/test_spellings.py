"""What people may write beside nvdisasm's own spelling. nvdisasm judges the words."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sass121
from sass121.toolkit.nvdisasm import disassemble_words

SPELLINGS = {
    "ffma.ftz\tr1 ,r2,  -|r3|,r4;": "FFMA.FTZ R1, R2, -|R3|, R4",
    "@PT FADD R0, R1, .5": "FADD R0, R1, 0.5",
    "FADD R0, R1, 0x1.8p1": "FADD R0, R1, 3",
    "FADD R0, R1, 0f40400000": "FADD R0, R1, 3",
    "FADD R0, R1, -inf": "FADD R0, R1, -INF",
    "DADD R0, R2, 0d4008000000000000": "DADD R0, R2, 3",
    "MOV R0, -1": "MOV R0, 0xffffffff",
    "IMAD R0, R1, 0xffffffff, R2": "IMAD R0, R1, -0x1, R2",
    "IMAD R0, RZ, RZ, R5": "IMAD.MOV R0, RZ, RZ, R5",
    "IMAD.WIDE R0, PT, R2, 4, R4": "IMAD.WIDE R0, R2, 0x4, R4",
    "LDS R0, [R1-16]": "LDS R0, [R1+-0x10]",
    "LDS R0, [R1 + 0]": "LDS R0, [R1]",
    "LDS R0, [RZ+0x10]": "LDS R0, [0x10]",
    "LDC R0, c[0][896]": "LDC R0, c[0x0][0x380]",
    "DEPBAR.LE SB1, 2, {0, 3}": "DEPBAR.LE SB1, 0x2, {3,0}",
    "s2r r0, sr_cgactaid": "S2R R0, SR_CgaCtaId",
}


@pytest.mark.parametrize("arch", ["sm_121", "sm_90"])
def test_other_spellings_mean_the_same(arch):
    words = [sass121.encode(text, arch) for text in SPELLINGS]
    assert disassemble_words(words, arch) == list(SPELLINGS.values())


@pytest.mark.parametrize("arch", ["sm_121", "sm_90"])
def test_unused_carries_may_be_written_or_left_out(arch):
    short, long = "IADD3 R0, R1, R2, RZ", "IADD3 R0, PT, PT, R1, R2, RZ"
    assert sass121.encode(short, arch) == sass121.encode(long, arch)


def immediate(text):
    return sass121.encode(text) >> 32 & 0xFFFFFFFF


@given(st.floats(width=32, allow_nan=False))
def test_a_float32_keeps_its_bits(value):
    (bits,) = struct.unpack("<I", struct.pack("<f", value))
    assert immediate(f"FADD R0, R1, {value!r}") == bits
    assert immediate(f"FADD R0, R1, {np.float32(value)!s}") == bits


@given(st.floats(min_value=1e-44, max_value=3e38))
def test_a_hexadecimal_double_is_exact_or_refused(value):
    if float(np.float32(value)) == value:
        assert immediate(f"FADD R0, R1, {value.hex()}") == np.float32(value).view(np.uint32)
    else:
        with pytest.raises(sass121.SassError, match="would become"):
            sass121.encode(f"FADD R0, R1, {value.hex()}")


@given(st.floats(width=16, allow_nan=False), st.floats(width=16, allow_nan=False))
def test_a_half_pair_keeps_its_bits(high, low):
    expected = np.array([low, high], np.float16).view(np.uint32)[0]
    assert immediate(f"HADD2 R0, R1, {high!r}, {low!r}") == expected


@pytest.mark.parametrize(
    "text",
    [
        "FADD R0, R1, 16777217",
        "FADD R0, R1, 1e39",
        "FADD R0, R1, 1e-50",
        "FADD R0, R1, 1e999999999999",
        "FADD R0, R1, +QNAN(0x400000)",
        "FADD R0, R1, +SNAN(0x0)",
        "HADD2 R0, R1, 1.0001, 0",
        "HADD2 R0, R1, 65520, 0",
        "HADD2 R0, R1, 0f3F800000, 0",
        "HMUL2.BF16_V2 R0, R1, 257, 0",
        "DADD R0, R2, 0.1",
        "DADD R0, R2, 0d3FF0000000000001",
    ],
)
def test_a_float_is_never_cut_short(text):
    with pytest.raises(sass121.SassError):
        sass121.encode(text, checked=False)


@pytest.mark.parametrize("bits", [0x7FC00000, 0x7FFFFFFF, 0xFFC00123, 0x7F800001])
def test_a_nan_payload_is_in_the_lossless_form_alone(bits):
    word = 0x000FCA00000000000000000000077421 | bits << 32
    instruction = sass121.decode(word)
    assert instruction.text.endswith("NAN")
    assert sass121.encode(str(instruction)) == word
