import json

import pytest

from sass121 import SassError
from sass121.golden import golden_cases
from sass121.golden.words import check_case, read_cases
from sass121.toolkit.compilers import compile_ptx
from sass121.toolkit.programs import run_program

FADD = "000fca00000000007f80000000077421 [B------:R-:W-:Y:S05] FADD R7, R0, +INF"
BRANCH = "000fc0000383fffffffffffc00fc7947 [B------:R-:W-:Y:S00] BRA 0x220"
HOPPER = "000fe20000000a000000820000047ab9 [B------:R-:W-:-:S01] ULDC.64 UR4, c[0x0][0x208]"
PTX = """
.version 9.0
.target sm_90
.address_size 64
.visible .entry store(.param .u64 at) {
    .reg .b64 %a;
    ld.param.u64 %a, [at];
    st.global.u32 [%a], 7;
}
"""


def case_lines(text):
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def test_the_shipped_words_and_records_pass_and_each_disagreement_has_its_evidence(cli):
    result = cli("golden", "check", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["mismatches"]) == (0, [])
    assert report["words"] > 4000
    assert report["nak"]["disagreements"]
    assert all(each["settled"] and each["finding"] for each in report["nak"]["disagreements"])


def test_a_plain_file_needs_no_header(cli):
    result = cli("golden", "check", "-", stdin=f"# mine\r\n\r\n  0x{FADD} ;  # why\r\n")
    assert (result.exit_code, result.stdout) == (0, "1 of 1 golden words match, in 1 file\n")


def test_a_target_lasts_and_an_address_does_not(cli):
    source = f"# address: 0x220\n{BRANCH}\n{BRANCH}\n# target: sm_90\n{HOPPER}\n{HOPPER}\n"
    report = json.loads(cli("golden", "check", "--json", "-", stdin=source).stdout)
    assert [mismatch["line"] for mismatch in report["mismatches"]] == [3]
    assert cli("golden", "check", "--arch", "sm_90", "-", stdin=HOPPER).exit_code == 0


def test_a_change_of_any_one_bit_is_caught_and_named():
    (case,) = read_cases(FADD, "file")
    names = {}
    for bit in range(128):
        (names[bit],) = check_case(case._replace(word=case.word ^ 1 << bit)).fields
    assert (names[3], names[105], names[110]) == ("opcode", "stall", "write scoreboard")
    assert len({names[bit] for bit in (12, 16, 24, 32, 77, 78)}) == 6


def test_every_mismatch_gets_a_diagnostic(cli):
    changed = FADD.replace("fca", "fc8")
    result = cli("golden", "check", "-", stdin=f"{changed}\n{FADD.replace('R0', 'R300')}\n{FADD}")
    assert (result.exit_code, result.stdout) == (1, "1 of 3 golden words match, in 1 file\n")
    assert result.stderr.startswith(
        "<stdin>:1:34: error: stall (bits 105:4) is 0x4 in the golden word, but encodes as 0x5"
    )
    assert f"<stdin>:2:{FADD.index('R0') + 1}: error: " in result.stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "holds no golden words"),
        ("\x7fELF\0\0", "is not text"),
        (FADD[1:], "expected 32 hex digits"),
        (FADD[:32], "the instruction is missing"),
        (f"# sass121-golden: 2\n{FADD}", "format 2 is not known"),
        (f"# target: sm_75\n{FADD}", "unknown target 'sm_75'"),
        (f"# address: 0x224\n{FADD}", "multiple of 16"),
        (f"{FADD[:32]} .raw 0x{'0' * 32}", "differ"),
    ],
)
def test_a_bad_file_is_refused(cli, source, message):
    result = cli("golden", "check", "-", stdin=source)
    assert result.exit_code == 1
    assert message in result.stderr


def test_ptx_its_cubin_and_its_listing_record_the_same_words(cli, tmp_path):
    paths = [tmp_path / f"store.{suffix}" for suffix in ("ptx", "cubin", "txt")]
    paths[0].write_text(PTX)
    paths[1].write_bytes(compile_ptx(PTX, "sm_90"))
    paths[2].write_text(run_program("cuobjdump", "-sass", paths[1]))
    assert cli("golden", "record", *paths, "-o", tmp_path / "out").exit_code == 0
    first, *others = map(case_lines, (tmp_path / "out").read_text().split("\n\n"))
    assert others == [first, first]
    assert any(line.endswith("ULDC.64 UR4, c[0x0][0x208]") for line in first)
    assert cli("golden", "check", tmp_path / "out").exit_code == 0


def test_words_keep_their_payloads_and_unknown_ones_are_raw(cli):
    words = ["000fe400000000007fffffff09097808", BRANCH[:32], "f" * 32]
    recorded = cli("golden", "record", "-", stdin="{} {}\n{}".format(*words)).stdout
    nan, branch, unknown = case_lines(recorded)
    assert "+QNAN(0x3fffff)" in nan
    assert branch.endswith("BRA 0x0")
    assert unknown == f"{words[2]} .raw 0x{words[2]}"
    assert cli("golden", "check", "-", stdin=recorded).exit_code == 0


def test_source_is_recorded_line_for_line_and_marked_as_our_own(cli):
    recorded = cli("golden", "record", "-", stdin=FADD[33:]).stdout
    assert case_lines(recorded) == [FADD]
    assert "assembled by sass121" in recorded


def test_nvdisasms_text_is_recorded_where_the_tables_disagree(cli, monkeypatch):
    monkeypatch.setattr("sass121.golden.record.disassemble_words", lambda *_: ["FADD R6, R0, 1"])
    recorded = cli("golden", "record", "-", stdin=FADD[:32]).stdout
    assert recorded.endswith("FADD R6, R0, 1\n")
    assert cli("golden", "check", "-", stdin=recorded).exit_code == 1


def test_a_bad_probe_is_located_and_leaves_the_output_whole(cli, tmp_path):
    (tmp_path / "bad.probe").write_text("add.s32 =r, $r, $r\nadd.<s32|s33> =r, $r, $r\n")
    (tmp_path / "out").write_text("kept")
    result = cli("golden", "record", tmp_path / "bad.probe", "-o", tmp_path / "out")
    assert result.exit_code == 1
    assert "bad.probe:2:1: error: ptxas: " in result.stderr
    assert (tmp_path / "out").read_text() == "kept"


def test_cuda_includes_are_found_beside_the_file(cli, tmp_path):
    folder = tmp_path / "my kernels, $1"
    folder.mkdir()
    (folder / "scale.h").write_text("#define SCALE 3.5f\n")
    (folder / "k.cu").write_text('#include "scale.h"\n__global__ void k(float *x) { *x *= SCALE; }')
    assert ", 3.5\n" in cli("golden", "record", folder / "k.cu").stdout


def test_a_probe_may_end_in_a_semicolon(cli, tmp_path):
    (tmp_path / "add.probe").write_text("add.rz.f32 =r, $r, $r ;\n")
    assert "FADD.RZ" in cli("golden", "record", tmp_path / "add.probe").stdout


def test_control_bits_can_be_ignored(cli, tmp_path):
    right, wrong = tmp_path / "right.golden", tmp_path / "wrong.golden"
    right.write_text("001fca00000000007f80000000077421 FADD R7, R0, +INF\n")
    wrong.write_text("001fca00000000007f80000000087421 FADD R7, R0, +INF\n")
    assert cli("golden", "check", right).exit_code == 1
    assert cli("golden", "check", "--ignore-control", right).exit_code == 0
    result = cli("golden", "check", "--ignore-control", wrong)
    assert result.exit_code == 1 and "operand 1" in result.stderr and "stall" not in result.stderr

    first, second = golden_cases(tmp_path / "*.golden")
    assert str(first) == "right.golden:1"
    first.check(ignore_control=True)
    with pytest.raises(SassError, match="operand 1"):
        second.check()
    with pytest.raises(SassError, match="no golden file matches"):
        golden_cases(right, tmp_path / "*.txt")
