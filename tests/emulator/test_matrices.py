"""The matrix forms that no chip of ours has, from PTX, against the PTX manual's layouts."""

from functools import cache
from itertools import product

import ml_dtypes
import numpy as np
import pytest

from sass121.chip import run
from sass121.errors import SassError
from sass121.numerics.fit.kernels import EmulatedChip
from sass121.numerics.fit.matrix_probes import DENSE_HMMA, FORMS, Batch
from sass121.toolkit.compilers import compile_cuda, compile_ptx

RANDOM = np.random.default_rng(3)
TYPES = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "s8": np.int8,
    "u8": np.uint8,
    "ue8m0": ml_dtypes.float8_e8m0fnu,
    "ue4m3": ml_dtypes.float8_e4m3fn,
}
# Each thread has 16 words in r0 to r15, and stores d0 to d3 over the first four.
KERNEL = """.version 9.0
.target sm_121a
.address_size 64
.entry k(.param .u64 words, .param .u64 selectors) {{
    .shared .align 16 .b8 tile[512];
    .reg .b64 p; .reg .b32 t, row, r<16>, d<4>; .reg .b16 s<4>;
    ld.param.u64 p, [words]; mov.u32 t, %tid.x; mad.wide.u32 p, t, 64, p;
    mov.u32 row, tile; mad.lo.u32 row, t, 16, row;
    ld.param.v4.b16 {{s0, s1, s2, s3}}, [selectors];
    ld.global.v4.b32 {{r0, r1, r2, r3}}, [p]; ld.global.v4.b32 {{r4, r5, r6, r7}}, [p + 16];
    ld.global.v4.b32 {{d0, d1, d2, d3}}, [p + 32]; ld.global.v4.b32 {{r8, r9, r10, r11}}, [p + 48];
    {body};
    st.global.v4.b32 [p], {{d0, d1, d2, d3}};
}}"""


@cache
def cubin_of(body):
    return compile_ptx(KERNEL.format(body=body), "sm_121a")


def results(body, words, selectors=(0, 0, 0, 0)):
    words = words.copy()
    run(cubin_of(body), words, np.uint16(selectors).tobytes(), backend="cpu")
    return words[:, :4].copy()


def registers(name, start, count):
    return "{" + ", ".join(f"{name}{start + n}" for n in range(count)) + "}"


def elements(words, width):
    """A thread's registers as fields, from the lowest bit of the first."""
    number = int.from_bytes(words.tobytes(), "little")
    return [number >> shift & (1 << width) - 1 for shift in range(0, 8 * words.nbytes, width)]


def value(bits, type, width):
    return float(np.uint8(bits >> 2 if (type, width) == ("e2m1", 8) else bits).view(TYPES[type]))


def small_values(type, width, count):
    """Registers of multiples of a half, whose sums are exact."""
    bits = (RANDOM.integers(-4, 5, (32, count * 32 // width)) / 2).astype(TYPES[type]).view("u1")
    if width == 4:
        bits = bits[:, ::2] | bits[:, 1::2] << 4
    return (bits << 2 if (type, width) == ("e2m1", 8) else bits).copy().view(np.uint32)


def by_the_manual(words, types, width, depth, is_sparse, scales, selectors):
    a, b, each = np.zeros((16, depth)), np.zeros((depth, 8)), 32 // width
    for lane in range(32):
        group, thread = divmod(lane, 4)
        for i, bits in enumerate(elements(words[lane, :4], width)):
            lower, column = i // each % 2, i // (2 * each) * 4 * each + thread * each + i % each
            if is_sparse:
                piece, within = divmod(column, 8 // width)
                index = elements(words[4 * group + piece // 16 * 2 + lower, 12:13], 2)[piece % 16]
                column = (piece // 2 * 4 + index) * (8 // width) + within
            a[group + 8 * lower, column] = value(bits, types[0], width)
        for i, bits in enumerate(elements(words[lane, 4 : 8 if is_sparse else 6], width)):
            b[i // each * 4 * each + thread * each + i % each, group] = value(bits, types[1], width)
    byte_a, thread_a, byte_b, thread_b = selectors
    for group, block in product(range(8), range(scales)):
        part = slice(block * depth // scales, (block + 1) * depth // scales)
        for lower in (0, 1):
            bits = elements(words[4 * group + 2 * thread_a + lower, 13:14], 8)[byte_a + block]
            a[group + 8 * lower, part] *= value(bits, types[2], 0)
        bits = elements(words[4 * group + thread_b, 14:15], 8)[byte_b + block]
        b[part, group] *= value(bits, types[2], 0)
    d = a @ b
    return [[d[t // 4 + i // 2 * 8, t % 4 * 2 + i % 2] for i in range(4)] for t in range(32)]


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(
    ("kind", "types", "scales"),
    [
        ("f8f6f4", ("e2m1", "e5m2"), 0),
        ("f8f6f4", ("e3m2", "e2m3"), 0),
        ("mxf8f6f4", ("e4m3", "e2m1", "ue8m0"), 1),
        ("mxf4", ("e2m1", "e2m1", "ue8m0"), 2),
        ("mxf4nvf4", ("e2m1", "e2m1", "ue4m3"), 4),
    ],
)
def test_products_have_the_manuals_layout_with_each_selector(kind, types, scales, is_sparse):
    width = 4 if scales > 1 else 8
    depth, d = 256 // width * (1 + is_sparse), registers("d", 0, 4)
    a, b = registers("r", 0, 4), registers("r", 4, 2 + 2 * is_sparse)
    body = "mma.sp::ordered_metadata" if is_sparse else "mma"
    body += f".sync.aligned.m16n8k{depth}.row.col.kind::{kind}"
    body += f".block_scale.scale_vec::{scales}X" if scales else ""
    body += f".f32.{types[0]}.{types[1]}.f32{f'.{types[2]}' if scales else ''} {d}, {a}, {b}, {d}"
    body += ", r8, 0" if is_sparse else ""
    body += ", r9, {s0, s1}, r10, {s2, s3}" if scales else ""
    words = np.zeros((32, 16), np.uint32)
    words[:, :4], words[:, 4:8] = (small_values(type, width, 4) for type in types[:2])
    patterns = RANDOM.choice([0x4, 0x8, 0xC, 0x9, 0xD, 0xE], (32, 8))
    words[:, 12] = (patterns << np.arange(0, 32, 4)).sum(axis=1)
    if scales:
        words[:, 13:15] = RANDOM.choice([0.5, 1, 2, 4], (32, 8)).astype(TYPES[types[2]]).view("u4")
    for n in range(4 if scales else 1):
        selectors = (n & 4 - scales, n % 2, 3 - n & 4 - scales, (n + 1) % 4)
        expected = by_the_manual(words, types, width, depth, is_sparse, scales, selectors)
        assert results(body, words, selectors).view(np.float32).tolist() == expected


def test_a_sparse_product_of_bytes_has_the_manuals_layout():
    words = RANDOM.integers(0, 2**32, (32, 16), np.uint32)
    patterns = RANDOM.choice([0x4, 0x8, 0xC, 0x9, 0xD, 0xE], (32, 8))
    words[:, 8:12], words[:, 12] = 0, (patterns << np.arange(0, 32, 4)).sum(axis=1)
    d, a, b = registers("d", 0, 4), registers("r", 0, 4), registers("r", 4, 4)
    body = "mma.sp::ordered_metadata.sync.aligned.m16n8k64.row.col.s32.s8.u8.s32"
    found = results(f"{body} {d}, {a}, {b}, {d}, r8, 0", words).view(np.int32)
    assert found.tolist() == by_the_manual(words, ("s8", "u8"), 8, 64, True, 0, (0, 0, 0, 0))


def test_the_probe_kernels_and_the_emulator_agree_on_every_form():
    chip = EmulatedChip("sm_121")
    for form in FORMS[len(DENSE_HMMA) :]:
        tiles = Batch(form, "wide", held_out=False).tiles()
        assert np.array_equal(chip.multiply(form, tiles), form.multiply(tiles)), form.name


@pytest.mark.parametrize(
    ("shape", "type", "width", "count"),
    [
        ("m16n16.x2.trans", "b8", 8, 4),
        ("m16n16.x1.trans", "b8x16.b4x16_p64", 4, 2),
        ("m16n16.x2.trans", "b8x16.b6x16_p32", 6, 4),
        ("m8n16.x4", "b8x16.b4x16_p64", 4, 4),
        ("m8n16.x1", "b8x16.b6x16_p32", 6, 1),
    ],
)
def test_narrow_loads_have_the_manuals_layout(shape, type, width, count):
    words = RANDOM.integers(0, 2**32, (32, 16), np.uint32)
    body = "st.shared.v4.b32 [row], {r0, r1, r2, r3}; bar.sync 0; "
    body += f"ldmatrix.sync.aligned.{shape}.shared.{type} {registers('d', 0, count)}, [row]"
    rows, found = [elements(row[:4], width) for row in words], results(body, words).view(np.uint8)
    for lane, register, byte in product(range(32), range(count), range(4)):
        row, column = lane // 4 + 8 * register, lane % 4 * 4 + byte
        if "trans" in shape:
            row, column = row // 16 * 16 + column, row % 16
        assert found[lane, 4 * register + byte] == rows[row][column]


def test_a_store_of_bytes_has_the_manuals_layout():
    words = RANDOM.integers(0, 2**32, (32, 16), np.uint32)
    body = "stmatrix.sync.aligned.m16n8.x4.trans.shared.b8 [row], {r0, r1, r2, r3}; bar.sync 0; "
    found = results(body + "ld.shared.v4.b32 {d0, d1, d2, d3}, [row]", words).view(np.uint8)
    for lane, register, byte in product(range(32), range(4), range(4)):
        row, column = 8 * register + lane % 4 * 2 + byte % 2, lane // 4 + byte // 2 * 8
        assert found[row, column] == elements(words[lane], 8)[4 * register + byte]


def test_eight_floats_become_one_word_of_fp4():
    values = RANDOM.uniform(-7, 7, (32, 16)).astype(np.float32)
    body = ".reg .b8 b<4>; "
    body += "".join(f"cvt.rn.satfinite.e2m1x2.f32 b{n}, r{2 * n + 1}, r{2 * n}; " for n in range(4))
    found = results(body + "mov.b32 d0, {b0, b1, b2, b3}", values.view(np.uint32))
    expected = values[:, :8].astype(TYPES["e2m1"]).view(np.uint8)
    assert [elements(row[:1], 4) for row in found] == expected.tolist()


SCALES = """#include <cuda_fp8.h>
template <cudaRoundMode mode, __nv_saturation_t limit> __device__ unsigned both(unsigned x) {
  __nv_bfloat162_raw pair = {(unsigned short)(x >> 16), (unsigned short)(x * 77)};
  float2 floats = {__uint_as_float(x), __uint_as_float(~x)};
  return __nv_cvt_float2_to_e8m0x2(floats, limit, mode) << 16
      | __nv_cvt_bfloat162raw_to_e8m0x2(pair, limit, mode);
}
extern "C" __global__ void k(unsigned* rows) {
  unsigned *row = rows + 5 * (blockIdx.x * blockDim.x + threadIdx.x), x = row[0];
  row[0] = both<cudaRoundZero, __NV_NOSAT>(x), row[1] = both<cudaRoundZero, __NV_SATFINITE>(x);
  row[2] = both<cudaRoundPosInf, __NV_NOSAT>(x), row[3] = both<cudaRoundPosInf, __NV_SATFINITE>(x);
  __nv_bfloat162_raw back = __nv_cvt_e8m0x2_to_bf162raw(x >> 16);
  row[4] = back.x | back.y << 16;
}"""


def test_scale_conversions_equal_cudas_own_code_for_chips_without_them():
    inputs = (np.arange(1 << 16, dtype=np.uint32)[:, None] << 16 | np.uint32([0, 1])).ravel()
    rows = {arch: inputs[:, None].repeat(5, axis=1) for arch in ("sm_90a", "sm_121a")}
    for arch, data in rows.items():
        run(compile_cuda(SCALES, arch), data, grid=len(data) // 256, block=256, backend="cpu")
    assert np.array_equal(*rows.values())
    assert rows["sm_121a"][2 * 0x4040, 2] >> 16 & 0xFF == 129  # 3 rounds up to 2^2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("HMMA.SP.16832.F32 R8, R4, R4, R8, R2, 0x0", "metadata has 0b0000, not two different"),
        ("HMMA.SP.16816.F32.TF32 R8, R4, R4, R8, R3, 0x0", "metadata has 0b1000, not 0b0100 or"),
        ("HMMA.SP.16832.F32 R8, R4, R4, R8, R3, 0x2", "sparsity selector below 2"),
        ("OMMA.SF.16864.F32.E2M1.E2M1.E8 R8, R4, R4, R8, R2, R3, UR4", "multiples of 2"),
        ("QMMA.SP.16832.F32.E4M3.E4M3 R8, R4, R4, R8, R3, 0x0", "which PTX does not have"),
        ("LDSM.8.M88 R8, [R2]", "does not model LDSM.8.M88"),
        ("LDSM.U4x16P64TO8.M816 R8, [R2 + 0x408]", "misaligned"),
        ("F2FP.E8.F32.PACK_AB_MERGE_C R8, R2, R2, R2", "does not model F2FP.E8"),
    ],
)
def test_what_the_manual_leaves_undefined_is_refused(text, message):
    start = "".join(f"MOV R{n}, {0x88888888 if n == 3 else 0:#x}\n" for n in range(2, 12))
    with pytest.raises(SassError, match=message):
        run(f".shared 512\n{start}UMOV UR4, 0x1\n{text}\nEXIT", arch="sm_121a", backend="cpu")


def test_a_result_says_that_it_rests_on_reports(cli, tmp_path):
    (tmp_path / "k.sass").write_text("QMMA.16832.F32.E4M3.E4M3 R8, RZ, RZ, RZ\nEXIT\n")
    said = cli("run", tmp_path / "k.sass", "--backend", "cpu").stdout
    assert "QMMA results come from a model that rests on others' reports" in said
    assert "fitted on" not in said
