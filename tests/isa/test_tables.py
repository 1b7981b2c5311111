import re

import pytest

import sass121
from sass121.codec import extra_tables, get_codec
from sass121.isa.lint import lint_entries
from sass121.isa.table import TABLES_FOLDER, Table, TableFile, files_in, shipped_files, vocabulary
from sass121.probe.differential import compare
from sass121.probe.rendering import Recovered, render_entries
from sass121.probe.synonyms import lint_ambiguity

# What a light random scan of nvdisasm found: lower bounds.
OPCODES_AND_MNEMONICS = {
    "sm_121": (535, 212),
    "sm_90": (677, 194),
    "sm_80": (579, 156),
    "sm_86": (598, 160),
    "sm_89": (598, 160),
    "sm_100": (526, 213),
    "sm_103": (529, 213),
    "sm_110": (488, 200),
}


# The slower tests leave out the other targets, which share most of their lines with these.
TWO_TARGETS = pytest.mark.parametrize("table", ["sm_121", "sm_90"], indirect=True)


@pytest.fixture(params=OPCODES_AND_MNEMONICS)
def table(request):
    return get_codec(request.param).table


def table_of(text):
    file = TableFile("mine.isa", text)
    return Table("sm_121", [file, vocabulary()]), file


def test_the_tables_are_whole_and_small(table):
    opcodes, mnemonics = OPCODES_AND_MNEMONICS[table.tag]
    assert len(table.opcodes) >= opcodes
    assert len(table.entries) >= mnemonics
    assert sum(len(file.text.encode()) for file in shipped_files()) < 1_000_000


def test_the_tables_have_no_overlap(table):
    assert lint_entries(table, shipped_files()) == []


@TWO_TARGETS
def test_the_tables_have_no_undeclared_ambiguity(table):
    assert lint_ambiguity(table) == []


@TWO_TARGETS
def test_what_is_written_reads_back(table):
    bits = table.constant_registers["UR"].bit_length()
    text = render_entries(Recovered(table.tag, bits, "13.5", table.forms()))
    assert Table(table.tag, [TableFile("again", text), vocabulary()]).forms() == table.forms()


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("op A\n  001 Rd\nop B .X@72\n  001 Rd", "overlaps mine.isa:2"),
        ("op A .{X,Y,?,Z}@72:2\n  001\nop B\n  001 72=1 73=1", "overlaps"),
        ("op A .X@20\n  001 Rd", "overlap"),
        ("op A\n  001 Rd 16=1", "both fixed and in a field"),
        ("op A\n  001 u@104:4", "105:3 are control bits"),
        ("op A\n  001 f32@32:16", "32 bits"),
    ],
)
def test_lint_finds(text, fault):
    table, file = table_of(text)
    (found,) = lint_entries(table, [file])
    assert fault in found.message


def test_lint_sees_that_holes_keep_forms_apart():
    table, file = table_of(
        "op A .{X,Y,?,Z}@72:2\n  001 Ra(not=255)\n  001 24:8=0xff\nop B\n  001 72:2=2"
    )
    assert lint_entries(table, [file]) == []


def test_lint_finds_two_forms_with_one_text():
    table, _ = table_of("op A\n  001 Rd\n  002 Rd")
    assert [found.line for found in lint_ambiguity(table)] == [3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format 3", "1:1: error: table format 3 is unknown"),
        ("  001 Rd", "a form under an op"),
        ("op A\n  xyz Rd", "2:1: error: 'xyz' is not an opcode"),
        ("op A\n  001 Rz", "'Rz' is no slot"),
        ("op A .{nothing}@72\n  001", "no enum 'nothing'"),
        ("op A .{X,Y,Z}@72\n  001", "3 values do not suit 1 bits"),
        ("op A\n  001 R@126:8", "must lie in 0 to 127"),
        ("op A\n  001 72:2=4", "does not fit"),
        ("op A\n  001 Rd(sideways)", "'sideways' is not an option"),
        ("op A [sm_70]\n  001", "sm_70 is not a target"),
        ("op A [sm_75]\n  001 URd", "add a line `uniform_bits 6`"),
        ("uniform_bits 6", "sm_121 do not have 6 bits"),
        ("targets sm_90 ptxas 1", "this line reads"),
        ("slot a = Ra\n  Rb", "line 2 is indented"),
        ("span s\n  72=2 -> 1\nop A\n  001 Rd(x{s})", "do not fit in 1 bits"),
        ("span s\n  72=1 -> two\nop A\n  001 Rd(x{s})", "'two' is none of"),
        ("slot a = a\nop A\n  001 a", "'a' is no slot"),
        ("slot a = [a]\nop A\n  001 a", "brackets hold only"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(cli, tmp_path, text, message):
    (tmp_path / "bad.isa").write_text(text)
    result = cli("encode", "--isa", tmp_path / "bad.isa", "NOP")
    assert result.exit_code == 1
    assert message in result.stderr


def test_extra_entries_hold_only_where_they_are_asked_for(cli, tmp_path):
    path = tmp_path / "mine.isa"
    path.write_text("format 1\nenum size  A B\nop FROB .{size}@72\n  001  Rd, U32\n")
    word = "000fde00000001000000000900057001"
    assert cli("encode", "--isa", path, "FROB.B R5, 9").stdout == f"{word}\n"
    assert cli("decode", "--plain", "--isa", path, word).stdout == "FROB.B R5, 0x9\n"
    assert cli("decode", word).exit_code == 1
    shipped = sass121.encode("LDS.U8 R0, [R1]")
    with extra_tables(path):  # its own `size` must not reach the shipped entries
        assert sass121.encode("LDS.U8 R0, [R1]") == shipped


def test_people_can_read_the_shipped_tables():
    for file in shipped_files():
        assert max(map(len, file.text.split("\n"))) <= 200
        assert not re.findall(r"(?m)^(?:enum|span|slot) \w*_\d+\s", file.text)
    assert all("nvdisasm 13." in file.text for file in files_in(TABLES_FOLDER))


def test_a_span_is_the_first_case_that_applies():
    table, _ = table_of(
        "span wide\n  72=1 -> 1 + {0,?,4}@73:2 + \\\n 2*u@75:2\n  73:2=0|2 -> 7\n"
        "op A .X@72 .{B,?,C}@73:2\n  001  Rd(x{wide}), u@75:2"
    )
    span = table.forms()[0].operands[0].span
    assert [span.count(bits << 72) for bits in (0b00001, 0b11101, 0b11100)] == [1, 11, 7]


def test_tags_and_scopes_choose_lines():
    file = TableFile(
        "mine.isa",
        "op A [sm_80,120]\n  001\n  002  [sm_80]\ntargets sm_75\ntargets sm_90\nop B\n  003\n"
        "targets sm_80\nop C\n  004",
    )
    found = {tag: Table(tag, [file]).opcodes for tag in ("sm_121", "sm_80", "sm_75", "sm_90")}
    assert found == {"sm_121": [1], "sm_80": [1, 2, 4], "sm_75": [3], "sm_90": [3]}


def test_a_form_that_nvdisasm_does_not_print_is_marked(cli, tmp_path):
    path = tmp_path / "mine.isa"
    path.write_text("op FROB unconfirmed\n  001  Rd\n")
    result = cli("encode", "--isa", path, "FROB R1")
    assert result.exit_code == 0 and "nvdisasm does not confirm this form of FROB" in result.stderr
    assert "not confirmed by nvdisasm" in cli("explain", "--isa", path, "FROB R1").stdout
    with extra_tables(path):
        comparison = compare(get_codec(), [int(result.stdout, 16)])
    assert (comparison.unconfirmed, comparison.findings) == (1, [])
