"""What chips have shown. The figures for sm_121 are other people's reports from sm_120 and GB10."""

from contextlib import nullcontext

import pytest

import sass121
from sass121.bits import pack_words
from sass121.errors import SassError
from sass121.hazards import Code, check, reschedule, schedule
from tests.hazards.helpers import TARGETS, controls, findings, found, parse

PRODUCT = "HGMMA.64x64x16.F32 R24, gdesc[UR4], RZ, !UPT, gsb0"


def verdicts(listing, arch="sm_121"):
    return [(finding.severity, finding.evidence) for finding in findings(listing, arch)]


def test_a_warpgroup_product_never_waits():
    listing = "STS [R24], R2\nWARPGROUP.ARRIVE\nUMOV UR9, 0x1\n{}\nWARPGROUP.DEPBAR.LE gsb0, 0x0"
    store, arrive, _, product, _ = controls(listing.format(PRODUCT))
    assert (arrive.wait_mask, product.wait_mask) == (1 << store.read_scoreboard, 0)
    waiting = "R1 | " + listing.format(f"B1 | {PRODUCT}")
    assert verdicts(waiting, "sm_90") == [("error", "measured on Hopper")]


@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.parametrize("before", ["MOV R7, 0x1f", "S2R R9, SR_TID.X", "STS [R0], R1", "NOP"])
def test_a_collective_gets_seven_cycles(arch, before):
    assert controls(f"{before}\nWARPSYNC.COLLECTIVE R6, 0x20\nNOP", arch)[0].stall >= 7


@pytest.mark.parametrize(("stall", "severities"), [(2, ["error"]), (3, ["warning"]), (7, [])])
@pytest.mark.parametrize(
    "before", ["MOV R7, 0x1f", "UMOV UR5, 0x1", "ISETP.GT.AND P1, PT, R0, R1, PT"]
)
def test_a_collective_too_soon(stall, severities, before):
    listing = f"S{stall} | {before}\nWARPSYNC.COLLECTIVE R6, 0x20\nNOP"
    assert verdicts(listing) == [(severity, "reported by cubit") for severity in severities]


def test_a_barrier_that_reduces_is_feared_like_a_plain_one():
    listing = "S2 | BAR.RED.POPC.DEFER_BLOCKING 0x0, P0\nLDS R4, [R2]"
    assert verdicts(listing) == [("warning", "reported by cubit")]


def test_a_bulk_copy_gets_twelve_cycles():
    copy = "UBLKCP.S.G [UR8], [UR4], UR6"
    assert controls(f"{copy}\nMOV R0, RZ", "sm_121")[0].stall >= 12
    assert verdicts(f"S8 | {copy}\nMOV R0, RZ") == [("warning", "reported by cubit")]
    assert found(f"S1 | ELECT P1, URZ, PT\nS8 | {copy}\n@P1 MOV R0, RZ", "sm_121")


@pytest.mark.parametrize("arch", TARGETS)
def test_shared_memory_is_six_cycles_from_a_barrier(arch):
    listing = "S{} | BAR.SYNC.DEFER_BLOCKING 0x0\nS1 | FADD R8, R9, R9\nLDS R4, [R2]"
    assert found(listing.format(4), arch) == [("spacing", None, 2, 0)]
    assert findings(listing.format(5), arch) == []
    barrier, add, _ = controls(listing.replace("S{} | ", "").replace("S1 | ", ""), arch)
    assert (barrier.stall, add.stall) == (1, 5)


@pytest.mark.parametrize(
    ("first", "second", "floor", "usual"),
    [
        ("IMAD.WIDE.U32 R2, R5, 0x4, R2", "MUFU.RCP R5, R4", 1, 2),
        ("IADD3 R1, R0, R2, RZ", "LDS R0, [R4]", 1, 2),
        ("IADD.64 R4, R2, 0x8", "STG.E desc[UR4][R4.64], R6", 2, 6),
        ("IADD.64 R4, R2, 0x8", "LDG.E R6, desc[UR4][R4.64]", 2, 6),
        ("FADD R4, R0, R1", "STS [R0], R4", 3, 5),
        ("IMAD R4, R0, R1, R2", "LDS R8, [R4]", 4, 5),
        ("IMAD.WIDE R4, R0, R1, R2", "MOV R8, R4", 2, 3),
        ("IADD R4, R0, R1", "IADD R8, R4, R1", 4, 5),
    ],
)
def test_a_gap_that_is_reported_to_work_is_a_warning(first, second, floor, usual):
    for gap in range(1, usual + 1):
        expected = ["error"] if gap < floor else ["warning"] * (gap < usual)
        assert [each[0] for each in verdicts(f"S{gap} | {first}\n{second}")] == expected, gap


def test_a_report_on_data_says_nothing_of_addresses_nor_the_reverse():
    assert found("S3 | FADD R4, R0, R1\nLDS R8, [R4]", "sm_121")
    assert found("S3 | IADD.64 R4, R2, 0x8\nSTG.E.64 desc[UR4][R8.64], R4", "sm_121")


def test_only_the_first_half_of_a_matrix_result_comes_early():
    listing = "S11 | HMMA.16816.F32.BF16 R4, R12, R16, R20\nS9 | NOP\nFMUL R8, R{}, R1"
    assert [verdicts(listing.format(n))[0][0] for n in (4, 7)] == ["warning", "error"]


def test_a_yield_gives_a_scoreboard_its_time():
    listing = "W2 {} S1 | SHFL.UP PT, R2, R1, 0x1, RZ\nB2 | IADD3 R3, R2, R1, RZ\nMOV R4, R2"
    assert verdicts(listing.format("Y")) == [("warning", "reported by cubit")]
    assert verdicts(listing.format("")) == [("error", "reported by cubit")]


@pytest.mark.parametrize("arch", TARGETS)
def test_r2p_writes_back_the_predicates_that_it_does_not_set(arch):
    """On an H200, the comparison's result was lost at gaps up to 3."""
    listing = "S{} | ISETP.LT.AND P1, PT, R2, R3, PT\nR2P PR, R0, 0x1"
    assert found(listing.format(3), arch) == [("read-after-write", "P1", 1, 0)]
    assert findings(listing.format(4), arch) == []
    shuffle, merge = controls("SHFL.DOWN P1, R2, R3, 0x1, 0x1f\nR2P PR, R0, 0x1", arch)
    assert merge.wait_mask == 1 << shuffle.write_scoreboard


def test_a_gap_that_hopper_bore_with_a_cycle_to_spare_is_a_warning():
    """The matrix has 8 from DFMA to FFMA, where ptxas leaves 10."""
    listing = "S{} | DFMA R0, R2, R4, R6\nFFMA R8, R0, R0, R0"
    assert [verdicts(listing.format(gap), "sm_90") for gap in (8, 9, 10)] == [
        [("error", "nak-sm100")],
        [("warning", "measured on H100 and H200")],
        [],
    ]


def test_a_uniform_register_that_the_chip_lacks():
    assert found("UMOV UR79, 0x5", "sm_121") == []
    assert found("UMOV UR80, 0x5", "sm_121") == [("register-count", "UR80", 0, None)]


@pytest.mark.parametrize(
    ("load", "size"),
    [("LDC.U16 R2", 2), ("LDC R2", 4), ("LDC.64 R2", 8), ("LDCU.64 UR4", 8), ("LDCU.128 UR4", 16)],
)
def test_a_misaligned_constant(load, size):
    sass121.encode(f"{load}, c[0x0][{0x380 + size:#x}]")
    text = f"{load}, c[0x0][{0x380 + size // 2:#x}]"
    with pytest.raises(SassError, match=f"multiple of {size}"):
        sass121.encode(text)
    assert found(text, "sm_121") == [("misaligned", None, 0, None)]


@pytest.mark.parametrize(
    ("text", "is_wide"),
    [
        ("DADD R2, R4, {}", True),
        ("DFMA R2, R4, {}, R6", True),
        ("IMAD.WIDE R2, R4, R5, {}", True),
        ("IMAD.WIDE R2, R4, {}, R6", False),
        ("F2F.F32.F64 R2, {}", True),
        ("F2F.F64.F32 R2, {}", False),
        ("I2F.S64 R2, {}", True),
    ],
)
def test_a_constant_operand_is_aligned_to_its_width(text, is_wide):
    sass121.encode(text.format("c[0x0][0x218]"), "sm_90")
    text = text.format("c[0x0][0x214]")
    assert found(text, "sm_90") == [("misaligned", None, 0, None)] * is_wide
    with pytest.raises(SassError, match="multiple of 8") if is_wide else nullcontext():
        sass121.encode(text, "sm_90")


def test_a_register_may_make_up_for_a_constants_offset():
    assert sass121.decode(sass121.encode("LDC.64 R2, c[0x0][R4+0x4]")).operands[1].value == 4


def test_code_may_be_bytes():
    code, _ = parse("MUFU.RCP R0, R1\nFADD R2, R0, R0\nEXIT")
    packed = code._replace(words=pack_words(code.words))
    assert check(packed) == check(code) != []
    assert (schedule(packed), reschedule(packed)) == (schedule(code), reschedule(code))
    for words in (packed.words[:-1], [1 << 128], ["NOP"]):
        with pytest.raises(SassError):
            check(Code(words, "sm_90"))
