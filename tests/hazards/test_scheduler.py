import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sass121.errors import SassError
from sass121.hazards import check, reschedule, schedule
from sass121.isa.control import CONTROL_MASK, REUSE_MASK
from tests.hazards.helpers import TARGETS, controls, findings, parse

LOAD = "LDG.E R0, desc[UR4][R2.64]"


def waits_for(waiter, scoreboard):
    return scoreboard is not None and bool(waiter.wait_mask >> scoreboard & 1)


@pytest.mark.parametrize(("arch", "stall"), [("sm_90", 4), ("sm_121", 5)])
def test_a_dependent_chain_gets_the_latency_and_sm_121_a_cycle_more(arch, stall):
    chain = controls("FFMA R4, R4, R4, R4\nFFMA R4, R4, R4, R4\nFFMA R5, R6, R6, R6", arch)
    assert [control.stall for control in chain] == [stall, 1, 1]


def test_a_stall_goes_as_late_as_it_can():
    listing = "FADD R0, R8, R8\nFADD R1, R8, R8\nFADD R2, R0, R8\nFADD R3, R1, R8"
    assert [control.stall for control in controls(listing)] == [1, 3, 1, 1]


@pytest.mark.parametrize("arch", TARGETS)
def test_a_gap_beyond_all_stalls_drains_the_pipelines(arch):
    assert controls("HMMA.16816.F32 R8, R4, R2, RZ\nFADD R0, R8, R8", arch)[0].stall == 0


def test_independent_loads_get_their_own_scoreboards():
    first, second, use, later = controls(f"{LOAD}\nLDS R1, [R6]\nMOV R4, R0\nMOV R5, R1")
    assert waits_for(use, first.write_scoreboard) and not waits_for(use, second.write_scoreboard)
    assert waits_for(later, second.write_scoreboard)


def test_a_store_gets_a_read_scoreboard_only_if_its_source_is_overwritten():
    assert controls("STS [R0], R1\nEXIT")[0].read_scoreboard is None
    store, overwrite = controls("STS [R0], R1\nMOV R1, RZ")
    assert waits_for(overwrite, store.read_scoreboard) and store.stall == 2


def test_neighbours_adapt_to_a_kept_prefix():
    assert controls(f"{LOAD}\nB4 S1 | MOV R1, R0")[0].write_scoreboard == 4
    assert controls(f"W3 S2 | {LOAD}\nMOV R1, R0")[1].wait_mask == 1 << 3
    assert controls(f"W3 S2 | {LOAD}\nNOP\nS1 | MOV R1, R0")[1].wait_mask == 1 << 3
    assert controls("FADD R0, R1, R1\nS1 | NOP\nS1 | FADD R2, R0, R0")[0].stall == 3


def test_a_wrong_prefix_is_kept_for_the_checker_to_report():
    code, kept = parse("S1 | FADD R0, R1, R1\nFADD R2, R0, R0")
    words = schedule(code, kept)
    assert words[0] == code.words[0]
    assert [finding.address for finding in check(code._replace(words=words))] == [0x10]


def test_groups_of_copies_count_on_the_scoreboard_of_their_depbar():
    listing = f"LDGSTS.E [R5], desc[UR4][R6.64]\nLDGDEPBAR\n{LOAD}\nDEPBAR.LE SB2, 0x0"
    _, commit, load, _ = controls(listing)
    assert commit.write_scoreboard == 2 != load.write_scoreboard


def test_fences_wait_for_earlier_loads_and_are_waited_for():
    load, invalidate = controls("LDG.E.STRONG.GPU R0, desc[UR4][R2.64]\nCCTL.IVALL")
    assert waits_for(invalidate, load.write_scoreboard)
    fence, barrier = controls("FENCE.VIEW.ASYNC.S\nBAR.SYNC.DEFER_BLOCKING 0x0")
    assert waits_for(barrier, fence.write_scoreboard)


def test_an_arrival_waits_for_memory_and_not_for_arithmetic():
    arrival = "SYNCS.ARRIVE.TRANS64 RZ, [R8+URZ], R9"
    load, _, arrive, _ = controls(f"{LOAD}\nMUFU.RCP R5, R4\n{arrival}\nFADD R6, R5, R0")
    assert waits_for(arrive, load.write_scoreboard)
    root, arrive, _ = controls(f"MUFU.RCP R5, R4\n{arrival}\nFADD R6, R5, R0")
    assert not waits_for(arrive, root.write_scoreboard)


def test_a_bulk_copy_has_read_its_registers_by_the_next_branch():
    copy, move, leave = controls("UTMALDG.2D [UR8], [UR4]\nMOV R0, RZ\n@P0 EXIT")
    assert waits_for(leave, copy.read_scoreboard) and not move.wait_mask


def test_only_arithmetic_passes_a_fence():
    fence, add, load = controls("FENCE.VIEW.ASYNC.S\nFADD R0, R1, R1\nLDS R2, [R3]")
    assert waits_for(load, fence.write_scoreboard) and not add.wait_mask


def test_an_invalidated_mbarrier_is_waited_for():
    invalidate, barrier = controls("SYNCS.CCTL.IV [UR8]\nBAR.SYNC.DEFER_BLOCKING 0x0")
    assert waits_for(barrier, invalidate.write_scoreboard)


def test_nothing_is_in_flight_at_a_call_to_other_code():
    load, store, call, _ = controls(f"{LOAD}\nSTS [R8], R9\nCALL.ABS.NOINC 0x0\nEXIT")
    assert waits_for(call, load.write_scoreboard) and waits_for(call, store.read_scoreboard)
    assert call.stall == 15


def test_a_uniform_load_lands_before_the_warp_exits():
    load, leave = controls("LDCU UR4, c[0x0][0x380]\n@P0 EXIT", "sm_121")
    assert waits_for(leave, load.write_scoreboard)


def test_an_instruction_of_unknown_timing_gets_both_protections():
    listing = "GETLMEMBASE R0\nMOV R2, R0"
    unknown, use = controls(listing)
    assert waits_for(use, unknown.write_scoreboard) and unknown.stall == 0
    assert [finding.severity for finding in findings(listing)] == ["warning"]


def test_a_form_that_ptxas_rarely_shows_gets_the_safest_bits():
    load, before, rare, _ = controls(f"{LOAD}\nNOP\nUBLKPF.L2 [UR4], UR6\nNOP")
    assert waits_for(before, load.write_scoreboard) and not rare.wait_mask
    assert before.stall >= 14 and rare.stall == 15


def test_reuse_flags_stay_where_they_are_right():
    right, _ = parse("FFMA R0, R1.reuse, R2, R3\nFFMA R4, R1, R0, R3")
    stale, _ = parse("FFMA R0, R1, R0.reuse, R3\nFFMA R4, R1, R0, R3")
    assert reschedule(right)[0] & REUSE_MASK == right.words[0] & REUSE_MASK != 0
    assert reschedule(stale)[0] & REUSE_MASK == 0


def test_rescheduling_refuses_what_control_bits_cannot_mend():
    code, _ = parse("LDS.64 R1, [R4]")
    with pytest.raises(SassError, match="multiple of 2"):
        reschedule(code)
    with pytest.raises(SassError, match="not in the tables"):
        reschedule(code._replace(words=[0xFFF]))


SHAPES = [
    "IADD3 R{a}, P{p}, R{b}, R{c}, RZ",
    "FFMA R{a}, R{b}, R{c}, R{a}",
    "IMAD.WIDE R{a}, R{b}, UR4, R{c}",
    "DFMA R{a}, R{b}, R{c}, R{a}",
    "HMMA.16816.F32 R{a}, R{b}, R{c}, R{a}",
    "ISETP.LT.AND P{p}, PT, R{a}, R{b}, PT",
    "MUFU.RCP R{a}, R{b}",
    "LDS.64 R{a}, [R{b}+UR4]",
    "LDG.E R{a}, desc[UR4][R{b}.64]",
    "STG.E.128 desc[UR4][R{a}.64], R{b}",
    "SHFL.IDX P{p}, R{a}, R{b}, R{c}, 0x1f",
    "R2UR UR4, R{a}",
    "S2UR UR5, SR_CTAID.X",
    "BRA `(line{line})",
    "CALL.REL.NOINC `(line{line})",
    "RET.REL.NODEC R{a} 0x0",
    "LDGSTS.E [R{a}], desc[UR4][R{b}.64]",
    "LDGDEPBAR",
    "DEPBAR.LE SB0, 0x1",
    "BAR.SYNC.DEFER_BLOCKING 0x0",
    "MEMBAR.ALL.GPU",
    "SYNCS.ARRIVE.TRANS64 RZ, [R{a}+URZ], R{b}",
    "EXIT",
]
LINES = 14
quads = st.sampled_from([0, 4, 8])
instructions = st.builds(
    lambda guard, shape, **fields: ("" if "UR5" in shape else guard) + shape.format(**fields),
    st.sampled_from(["", "", "@P0 ", "@!P0 ", "@P1 "]),
    st.sampled_from(SHAPES),
    a=quads,
    b=quads,
    c=quads,
    p=st.integers(0, 1),
    line=st.integers(0, LINES - 1),
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(instructions, min_size=LINES, max_size=LINES), st.sampled_from(TARGETS), st.data())
def test_any_program_is_scheduled_safely_and_only_its_free_control_bits_change(lines, arch, data):
    code, _ = parse("\n".join(f"line{n}: {line}" for n, line in enumerate(lines)), arch)
    words = schedule(code)
    assert check(code._replace(words=words)) == []
    assert [word & ~CONTROL_MASK for word in words] == [w & ~CONTROL_MASK for w in code.words]
    assert check(code._replace(words=schedule(code, reuse=True))) == []
    kept = data.draw(st.sets(st.integers(0, LINES - 1)))
    partly = schedule(code, kept)
    assert [partly[index] for index in kept] == [code.words[index] for index in kept]
