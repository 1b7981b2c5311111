"""A target that a user adds, with a folder of tables and a record."""

import pytest

from sass121.toolkit.compilers import compile_ptx
from sass121.toolkit.nvdisasm import disassemble_words

TURING = "format 2\ntargets sm_75\nuniform_bits 6\nop BREV spare\n  301  Rd, Rb\n"
LIMITS = "warps = 32, blocks = 16, shared_bytes = 65536, reserved_shared = 0, shared_unit = 256"
RECORD = f"[sm_75]\nvariants = []\nmultiprocessor = {{ {LIMITS} }}\n"


@pytest.fixture
def turing(tmp_path):
    (tmp_path / "integer.isa").write_text(TURING)
    (tmp_path / "targets.toml").write_text(RECORD)
    return tmp_path


def test_tables_of_another_target_are_not_passed_over_silently(cli, turing):
    for command in (["encode", "NOP"], ["probe", "scan", "--known"]):
        result = cli(*command, "--isa", turing)
        assert result.exit_code == 2 and "give --arch sm_75" in result.stderr
    result = cli("encode", "NOP", "--arch", "sm_90", "--isa", turing)
    assert result.exit_code == 0 and "no entry for sm_90" in result.stderr
    assert cli("encode", "BREV R0, R1", "--arch", "sm_75").exit_code == 2


def test_a_file_corrects_a_folder(cli, turing, tmp_path_factory):
    (turing / "integer.isa").write_text(TURING.replace("Rd, Rb", "Rd, Ra"))
    own = tmp_path_factory.mktemp("own") / "brev.isa"
    own.write_text(TURING)
    word = cli("encode", "--arch", "sm_75", "--isa", turing, "--isa", own, "BREV R1, R2").stdout
    assert disassemble_words([int(word, 16)], "sm_75") == ["BREV R1, R2"]


def test_tables_with_no_exit_give_a_raw_listing_and_the_records_occupancy(cli, turing):
    body = ".shared .b32 s[8192]; st.volatile.shared.u32 [s], 1; ret;"
    cubin = compile_ptx(f".version 9.0\n.target sm_75\n.entry k() {{ {body} }}", "sm_75")
    listing = cli("disasm", "--isa", turing, "-", stdin=cubin).stdout
    assert cli("asm", "--isa", turing, "-", "-o", "-", stdin=listing).stdout_bytes == cubin
    report = cli("info", "--isa", turing, "--json", "--block", 128, "-", stdin=cubin).stdout
    assert '"blocks": 2,' in report


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("warps = 32", 'warps = "32"', "sm_75.multiprocessor.warps must be a number"),
        ("warps = 32", "warps = 0", "warps cannot be 0"),
        ("warps = 32, ", "", "multiprocessor lacks warps"),
        ("multiprocessor", "multiprocesor", "cannot have `multiprocesor`"),
        ("variants = []", 'variants = []\nlatencies = "sm_90"', "cannot have `latencies`"),
        ("variants = []", 'like = "sm_80"', "an earlier record of this file"),
        ("variants = []", 'variants = "a"', "variants must be a list"),
        ("variants = []", "variants = []\nelf = { flags = 4 }", "pointer_space"),
        ("[sm_75]", "[sm_80]", "sm_80 is shipped"),
    ],
)
def test_a_mistake_in_a_record_is_named(cli, turing, right, wrong, message):
    (turing / "targets.toml").write_text(RECORD.replace(right, wrong))
    result = cli("encode", "--arch", "sm_75", "--isa", turing, "BREV R0, R1")
    assert result.exit_code == 1 and message in result.stderr
