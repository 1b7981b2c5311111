"""Expected gaps are from facts measured on Hopper (4 cycles; 13 to a guard) and NAK's tables."""

import pytest

from sass121.hazards import Code, check
from sass121.isa.control import Control
from tests.hazards.helpers import TARGETS, findings, found, parse

RAW, WAW, WAR = "read-after-write", "write-after-write", "write-after-read"
LOAD = "LDG.E R0, desc[UR4][R2.64]"


@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.parametrize(
    ("first", "second", "cycles", "kind", "register"),
    [
        ("IADD3 R0, R1, R2, RZ", "IADD3 R3, R0, R2, RZ", 4, RAW, "R0"),
        ("FFMA R0, R1, R2, R3", "FFMA R3, R1, R2, R0", 4, RAW, "R0"),
        ("LOP3.LUT R0, R1, R2, RZ, 0xc0, !PT", "FADD R3, R0, R2", 5, RAW, "R0"),
        ("IADD3 R3, R1, R2, RZ", "STG.E.128 desc[UR4][R4.64], R0", 5, RAW, "R3"),
        ("ISETP.GE.AND P1, PT, R0, R1, PT", "@!P1 MOV R2, R3", 13, RAW, "P1"),
        ("R2P PR, R0, 0x4", "@P2 EXIT", 13, RAW, "P2"),
        ("UIADD3 UR4, UR5, 0x1, URZ", "IADD3 R0, R1, UR4, RZ", 6, RAW, "UR4"),
        ("UISETP.NE.AND UP0, UPT, UR4, URZ, UPT", "@UP0 UMOV UR5, 0x1", 11, RAW, "UP0"),
        ("UIADD3 UR4, UR5, 0x1, URZ", "UMOV UR4, 0x1", 7, WAW, "UR4"),
        ("UIADD3 UR4, UR5, 0x1, URZ", "UMOV UR5, 0x1", 3, WAR, "UR5"),
    ],
)
def test_fixed_latency(arch, first, second, cycles, kind, register):
    assert found(f"S{cycles - 1} | {first}\n{second}", arch) == [(kind, register, 1, 0)]
    assert found(f"S{cycles} | {first}\n{second}", arch) == []
    assert found(f"S0 | {first}\n{second}", arch) == []


def test_stalls_add_up_and_the_message_gives_the_mend():
    listing = "S1 | FADD R0, R1, R2\nS{} | NOP\nFMUL R3, R0, R0"
    (finding,) = findings(listing.format(1))
    assert finding.message == (
        "`FMUL R3, R0, R0` at 0x0020 reads R0 2 cycles after `FADD R0, R1, R2` at 0x0000 writes "
        "it, and needs 4 (nak-sm100): raise the stall at 0x0010 from 1 to 3"
    )
    assert findings(listing.format(3)) == []


@pytest.mark.parametrize("arch", TARGETS)
def test_a_tensor_result_takes_longer_than_one_stall(arch):
    listing = "S15 | HMMA.16816.F32 R8, R4, R2, RZ\n{}FADD R0, R11, R11"
    assert "NOPs" in findings(listing.format(""), arch)[0].message
    assert found(listing.format("S15 | NOP\n"), arch) == []


@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.parametrize(
    ("first", "second", "kind", "register"),
    [
        (f"W1 | {LOAD}", "FADD R4, R0, R0", RAW, "R0"),
        (f"W1 | {LOAD}", "MOV R0, RZ", WAW, "R0"),
        (f"W1 | {LOAD}", "LDG.E R0, desc[UR4][R6.64]", WAW, "R0"),
        (f"W1 | {LOAD}", "MOV R3, RZ", WAR, "R3"),
        ("R1 | STG.E.64 desc[UR4][R2.64], R4", "MOV R5, RZ", WAR, "R5"),
        ("W1 | S2UR UR4, SR_CTAID.X", "MOV R0, UR4", RAW, "UR4"),
        ("W1 | SHFL.DOWN P0, R0, R1, 0x1, 0x1f", "@P0 EXIT", RAW, "P0"),
        ("W1 | MUFU.RCP R0, R1", "MUFU.EX2 R2, R0", RAW, "R0"),
    ],
)
def test_variable_latency(arch, first, second, kind, register):
    assert found(f"{first}\nB0 | {second}", arch) == [(kind, register, 1, 0)]
    assert "wait for scoreboard 1 at 0x0010" in findings(f"{first}\n{second}", arch)[0].message
    assert found(f"{first}\nB1 | {second}", arch) == []
    assert found(f"{first}\nB1 | NOP\n{second}", arch) == []


def test_a_missing_scoreboard_and_one_of_the_wrong_kind():
    assert "set a write scoreboard at 0x0000" in findings(f"{LOAD}\nMOV R1, R0")[0].message
    assert found(f"R0 | {LOAD}\nB0 | MOV R1, R0") == [(RAW, "R0", 1, 0)]


def test_a_wait_on_the_next_cycle_misses_its_scoreboard():
    listing = "W0 S{} | MUFU.RCP R0, R1\nB0 | FADD R2, R0, R0"
    assert "raise the stall at 0x0000 to 2" in findings(listing.format(1))[0].message
    assert found(listing.format(2)) == []


def test_a_stall_of_0_finishes_its_own_instruction():
    assert found(f"S0 | {LOAD}\nMOV R2, R0") == []


def test_a_scoreboard_does_not_cover_fixed_latency():
    assert found("W0 S2 | FADD R0, R1, R2\nB0 | FADD R3, R0, R0") == [(RAW, "R0", 1, 0)]


def test_fp64_needs_a_scoreboard_on_sm_121_only():
    listing = "DADD R0, R2, R4\nDMUL R6, R0, R0"
    assert (found(listing, "sm_121"), found(listing, "sm_90")) == ([(RAW, "R0", 1, 0)], [])


def test_hoppers_dmma_is_done_after_hundreds_of_cycles():
    product = "DMMA.8x8x4 R4, R0, R2, R4"

    def listing(nops, use="MOV R8, R4"):
        return f"W0 | {product}\n" + "NOP\n" * nops + use

    assert found(listing(10)) and not found(listing(20)) and found(listing(20), "sm_121")
    assert found(listing(5, product)) and not found(listing(10, product))


def test_only_queues_that_keep_their_order_cover_earlier_instructions():
    assert found("LDS R0, [R4]\nW0 | LDS R1, [R5]\nB0 | MOV R2, R0") == []
    assert found("STS [R4], R0\nR0 | STG.E desc[UR4][R2.64], R1\nB0 | MOV R0, RZ") == []
    assert found(f"{LOAD}\nW0 | LDG.E R1, desc[UR4][R2.64]\nB0 | MOV R4, R0") == [(RAW, "R0", 2, 0)]
    assert found("LDS R0, [R4]\nW0 | MUFU.RCP R1, R5\nB0 | MOV R2, R0") == [(RAW, "R0", 2, 0)]


@pytest.mark.parametrize(
    ("first", "later", "use"),
    [
        ("QSPC.E.L P0, RZ, [R4]", "QSPC.E.L P1, RZ, [R4]", "@P0 EXIT"),
        ("STG.E desc[UR4][R2.64], R0", "QSPC.E.L P1, RZ, [R4]", "MOV R0, RZ"),
        ("REDUX.XOR UR6, R0", "REDUX.XOR UR7, R1", "MOV R0, UR6"),
        ("B2R.RESULT R0", "B2R.RESULT R1", "MOV R2, R0"),
    ],
)
def test_rarer_queues_that_ptxas_relies_on(first, later, use):
    assert found(f"{first}\nW0 | {later}\nB0 | {use}") == []
    assert found(f"{first}\nW0 | MUFU.RCP R8, R9\nB0 | {use}") != []


def test_a_tile_load_reads_only_the_coordinates_that_it_has():
    listing = "W0 | LDCU UR12, c[0x0][0x380]\nUTMALDG.2D{} [UR8], [UR4]"
    assert found(listing.format(""), "sm_121") == []
    assert found(listing.format(".GATHER4"), "sm_121") == [(RAW, "UR12", 1, 0)]


def test_a_256_bit_load_writes_one_register_for_each_bit_of_its_mask():
    listing = "W0 | LDG.E.EFL2.256 RZ, R8, desc[UR4][R2.64], {}\nMOV R0, R9"
    assert found(listing.format("0x2"), "sm_121") == []
    assert found(listing.format("0xa"), "sm_121") == [(RAW, "R9", 1, 0)]


def test_depbar_counts():
    listing = "W5 | LDS R0, [R4]\nW5 | LDS R1, [R5]\nDEPBAR.LE SB5, 0x1\nMOV R2, {}"
    assert found(listing.format("R0")) == []
    assert found(listing.format("R1")) == [(RAW, "R1", 3, 1)]
    assert found(f"W2 | {LOAD}\nDEPBAR {{2,1}}\nMOV R4, R0") == []


def test_warpgroup_products_need_their_own_wait():
    product = "HGMMA.64x8x16.F32 R24, gdesc[UR4], R24"
    listing = f"{product}\n{product}, gsb0\nWARPGROUP.DEPBAR.LE gsb0, {{}}\nMOV R0, R25"
    assert found(listing.format("0x0")) == []
    assert "WARPGROUP.DEPBAR.LE gsb0, 0x0" in findings(listing.format("0x1"))[0].message


def test_opposite_guards_do_not_conflict_until_the_predicate_changes():
    listing = f"W0 | @P0 {LOAD}\n{{}}\n@!P0 MOV R0, RZ"
    assert found(listing.format("NOP")) == []
    assert found(listing.format("ISETP.EQ.AND P0, PT, R5, RZ, PT")) == [(WAW, "R0", 2, 0)]


def test_every_path_is_followed():
    listing = f"W0 | {LOAD}\n@P0 BRA `(join)\nB0 | NOP\njoin: MOV R1, R0"
    assert found(listing) == [(RAW, "R0", 3, 0)]
    assert found(listing.replace("@P0 BRA", "B0 | @P0 BRA")) == []
    assert found(f"W0 | {LOAD}\nEXIT\nMOV R1, R0") == []


def test_back_edges():
    loop = f"NOP\ntop: MOV R1, R0\nW0 | {LOAD}\n@P0 BRA `(top)\nEXIT"
    assert found(loop) == [(RAW, "R0", 1, 2)]
    loop = "NOP\ntop: FADD R1, R0, R0\nS1 | FMUL R0, R2, R2\nS{} | @P0 BRA `(top)\nEXIT"
    assert (found(loop.format(2)), found(loop.format(3))) == ([(RAW, "R0", 1, 2)], [])


def test_calls_return_to_their_own_caller():
    listing = """
        W0 | {}
        CALL.REL.NOINC `(callee)
        B0 | NOP
        CALL.REL.NOINC `(callee)
        MOV R1, R0
        EXIT
        callee: {}
        RET.REL.NODEC R20 0x0
    """
    assert found(listing.format(LOAD, "NOP")) == []
    assert found(listing.format(LOAD, "MOV R5, R0")) == [(RAW, "R0", 6, 0)]
    assert (RAW, "R0", 4, 6) in found(listing.format("S2R R9, SR_TID.X", "W1 | LDS R0, [R4]"))


def test_calls_through_pointers_do_not_multiply_the_paths_beyond_reach():
    """Twenty subroutines that may each call any other make 20^6 chains of six calls."""
    subroutine = "@P1 CALL.ABS.NOINC R6\nRET.REL.NODEC R20 0x0\n"
    listing = f"W0 | {LOAD}\nCALL.REL.NOINC 0x40\nMOV R1, R0\nEXIT\n" + subroutine * 20
    entries = (0, *range(0x40, 0x40 + 20 * 0x20, 0x20))
    assert (RAW, "R0", 2, 0) in found(listing, entries=entries)


def test_nothing_may_be_in_flight_where_other_code_takes_over():
    for handover in ("CALL.ABS.NOINC 0x0", "RET.ABS.NODEC R20 0x0"):
        assert found(f"W0 | {LOAD}\nB0 | {handover}") == []
        assert "code that may use R0" in findings(f"W0 | {LOAD}\n{handover}")[0].message


def test_a_uniform_register_is_shared_by_threads_of_opposite_guards():
    assert found("S4 | @P0 R2UR UR4, R0\n@!P0 MOV R1, UR4") == [(RAW, "UR4", 1, 0)]


def test_jump_tables():
    listing = f"W0 | {LOAD}\nBRX R8 -0x20\nEXIT\nMOV R1, R0"
    assert found(listing, jumps={0x10: [0x20]}) == []
    assert found(listing, jumps={0x10: [0x20, 0x30]}) == [(RAW, "R0", 3, 0)]
    assert found(listing) == [(WAW, "R0", 0, 0), (RAW, "R0", 3, 0)]  # it may go anywhere


def test_a_branch_with_no_table_may_land_amid_other_code():
    listing = f"W0 | {LOAD}\nBRX R8 -0x20\nB0 | MOV R5, R0\nMOV R1, R0\nEXIT"
    assert (RAW, "R0", 3, 0) in found(listing)


def test_a_warp_wide_branch_takes_threads_of_the_opposite_guard_along():
    listing = f"W0 | @P0 {LOAD}\n@!P0 {{}} `(all)\nB0 | EXIT\nall: MOV R1, R0"
    assert found(listing.format("BRA")) == []
    assert found(listing.format("BRA.U.ANY")) == [(RAW, "R0", 3, 0)]


def test_a_return_goes_where_its_register_points():
    listing = f"""
        MOV R20, 0x50
        CALL.REL.NOINC `(callee)
        EXIT
        callee: W0 | {LOAD}
        RET.REL.NODEC R20 0x0
        MOV R1, R0
    """
    assert found(listing) == [(RAW, "R0", 5, 3)]


def test_reuse_flags():
    assert found("S4 | FFMA R0, R1, R0.reuse, R2\nFFMA R3, R1, R0, R2") == [("reuse", "R0", 1, 0)]
    assert found("S4 | FFMA R0, R1.reuse, R0, R2\nS1 | NOP\nFFMA R3, R1, R0, R2") == []
    stale = "S4 | FFMA R0, R1, R0.reuse, R2\nS1 | FFMA R5, R1, {}, R2\nFFMA R3, R1, R0, R2"
    assert found(stale.format("R7")) == [("reuse", "R0", 2, 0)]
    assert found(stale.format("R6")) == []


@pytest.mark.parametrize(("control", "source"), [("Y S4", "R1"), ("S4", "R9")])
def test_a_reuse_flag_that_does_nothing_is_a_warning(control, source):
    (finding,) = findings(f"{control} | FFMA R0, R1.reuse, R4, R2\nFFMA R3, {source}, R4, R2")
    assert (finding.severity, finding.kind) == ("warning", "reuse")


def test_misaligned_spans():
    assert found("LDS.64 R1, [R4]") == [("misaligned", "R1", 0, None)]
    assert found("STS.128 [R4], R6") == [("misaligned", "R6", 0, None)]


def test_the_top_two_registers_are_reserved():
    assert found("LDS.64 R6, [R4]", registers=10) == []
    assert "declare 10" in findings("LDS.64 R6, [R4]", registers=9)[0].message
    assert found("USETMAXREG.TRY_ALLOC.CTAPOOL UP0, 0x40\nMOV R61, RZ", registers=24) == []


@pytest.mark.parametrize(
    ("listing", "line"),
    [
        ("NOP\nMOV R0, RZ", 1),
        ("NOP\n@P0 EXIT", 1),
        ("MOV R0, RZ\nend: BRA `(end)\nNOP", 0),
        ("@P0 BRA `(last)\nEXIT\nlast: NOP", 2),
        ("@P0 BRA 0x100\nEXIT", 0),
    ],
)
def test_code_that_runs_off_its_end(listing, line):
    assert found(listing, fragment=False) == [("runs-off-end", None, line, None)]


def test_code_that_runs_into_a_subroutine():
    listing = "NOP\nRET.REL.NODEC R20 0x0"
    assert found(listing, entries=[0, 0x10], fragment=False) == [("runs-off-end", None, 0, None)]


def test_padding_is_never_run():
    assert found("EXIT\nend: BRA `(end)\nNOP\nNOP", fragment=False) == []


@pytest.mark.parametrize(
    "control", [Control(yields=False, stall=13), Control(write_scoreboard=0), Control(0, 6)]
)
def test_illegal_control_words(control):
    (word,) = parse("STS [R0], R1")[0].words
    (finding,) = check(Code([control.apply(word)], "sm_90", fragment=True))
    assert (finding.severity, finding.kind) == ("error", "control")


def test_an_unknown_word_is_a_warning():
    (finding,) = check(Code([0xFFF], "sm_121"))
    assert (finding.severity, finding.kind) == ("warning", "unknown-word")


def test_many_branches_and_stores_take_no_exponential_time():
    lines = [f"a{n}: S1 | @P0 BRA `(a{n + 2})\nb{n}: S1 | STS [R1], R{n % 9}" for n in range(300)]
    assert (
        found("\n".join(["S1 | HMMA.16816.F32 R20, R4, R2, RZ", *lines, "a300: NOP\na301: EXIT"]))
        == []
    )
