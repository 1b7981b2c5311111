"""Sources as people write and save them, and what is said of bad ones."""

import codecs

import pytest

from sass121 import SassError, assemble, encode
from sass121.asm import build
from sass121.bits import pack_words
from sass121.cubin import read_cubin
from sass121.errors import SourceError

SOURCE = """\
.kernel count  // größe ≤ 8
.param ptr out
    /* a comment
       of two lines */ MOV R0, 0x8 ;
Again:
    [B------:R-:W-:Y:S05] IADD3 R0, R0, -0x1, RZ ;  # down
    ISETP.NE.AND P0, PT, R0, RZ, PT ;
    @P0 BRA `(Again) ;
    EXIT ;
"""
SAVED_FORMS = {
    "CRLF": SOURCE.replace("\n", "\r\n").encode(),
    "CR": SOURCE.replace("\n", "\r").encode(),
    "byte-order mark": codecs.BOM_UTF8 + SOURCE.encode(),
    "UTF-16": SOURCE.encode("utf-16"),
    "UTF-16 with no mark": SOURCE.encode("utf-16-le"),
    "UTF-16, big-endian": codecs.BOM_UTF16_BE + SOURCE.encode("utf-16-be"),
    "Latin-1": SOURCE.encode("latin-1", "replace"),
    "tabs": SOURCE.replace(" ", "\t").encode(),
    "lower case": SOURCE.lower().encode(),
    "a label in another case": SOURCE.replace("(Again)", "(again)").encode(),
    "a bare label": SOURCE.replace("`(Again)", "Again").encode(),
    "no last newline": SOURCE.rstrip().encode(),
    "no semicolons": SOURCE.replace(";", "").encode(),
    "typographic minus": SOURCE.replace("-", "\u2212").encode(),
    "non-breaking spaces": SOURCE.replace(" ", "\xa0").encode(),
}


def diagnostics(source, **options):
    with pytest.raises(SourceError) as refusal:
        assemble(source, name="k.sass", **options)
    return refusal.value.diagnostics


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_give_the_same_bytes(cli, form):
    assert cli("asm", "-", "-o", "-", stdin=SAVED_FORMS[form]).stdout_bytes == assemble(SOURCE)


def test_python_takes_text_as_it_was_read():
    assert assemble("\ufeff" + SOURCE.replace("\n", "\r\n")) == assemble(SOURCE)


def test_one_run_reports_every_error_and_writes_nothing(cli, tmp_path):
    source, output = tmp_path / "k.sass", tmp_path / "k.cubin"
    source.write_text("BRA `(nowhere)\nFROB R0\n  MOV R256, R1\n.shared -1\nFADD.FMZ R1, R2, R3\n")
    output.write_bytes(b"old")
    result = cli("asm", source, "-o", output)
    assert result.exit_code == 1 and output.read_bytes() == b"old"
    lines = result.stderr.splitlines()
    assert [line.split(":")[1] for line in lines[::3]] == ["1", "2", "3", "4", "5"]
    assert lines[:3] == [
        f"{source}:1:5: error: label nowhere is not defined",
        "BRA `(nowhere)",
        "    ^",
    ]
    assert lines[6].startswith(f"{source}:3:7: error:") and "256" in lines[6]


@pytest.mark.parametrize(
    ("source", "place", "message"),
    [
        ("loop: NOP\nBRA lop", (2, 5), "label lop is not defined; did you mean loop?"),
        ("a: NOP\na: EXIT", (2, 1), "label a is defined twice"),
        (".kernel a\nx: EXIT\n.kernel b\nBRA x", (4, 5), "label x is not defined"),
        (".kernel a\nEXIT\n.kernel a\nEXIT", (3, 9), "defined twice"),
        ("EXIT\n.kernel a\nEXIT", (1, 1), "before the first .kernel"),
        (".kernel a", (1, 1), "has no instructions"),
        ("// nothing", (1, 1), "has no instructions"),
        (".shraed 4\nEXIT", (1, 1), "did you mean .shared?"),
        (".target sm_90\nEXIT", (1, 1), "unknown directive .target"),
        (".registers 256\nEXIT", (1, 12), "256 is outside 1 to 255"),
        (".registers 8\nMOV R9, RZ\nEXIT", (2, 1), "R9"),
        (".max_threads 64, 32\nEXIT", (1, 1), "limit of 1024"),
        (".param u33 n\nEXIT", (1, 8), "unknown parameter type"),
        (".param u32 n, n\nEXIT", (1, 15), "twice"),
        (".param bytes a, b size=4000\nEXIT", (1, 17), "the limit is 4096"),
        (".arch sm_75\nEXIT", (1, 7), "unknown target 'sm_75'"),
        ("NOP ; EXIT ;", (1, 7), "one instruction a line"),
        ("EXIT\n  /* open", (2, 3), "never closed"),
        ("MOV R0, \u04201\nEXIT", (1, 9), "U+0420 (CYRILLIC CAPITAL LETTER ER)"),
        ("MOV R0, 0x1", (1, 1), "end"),
        pytest.param("NOP " + "x" * (1 << 20), (1, 1), "limit of 1048576", id="long line"),
    ],
)
def test_refusals(source, place, message):
    (found,) = diagnostics(source)
    assert (found.line, found.column) == place and message in found.message


def test_errors_stop_at_a_limit():
    assert "limit of 1000 errors" in diagnostics(".nothing\n" * 5000)[-1].message


def test_the_target_asked_for_must_fit_the_source():
    assert "sm_90, and sm_121" in diagnostics(".arch sm_90\nEXIT", arch="sm_121")[0].message
    assert read_cubin(assemble(".arch sm_90\nEXIT")).target.name == "sm_90"
    assert read_cubin(assemble(".arch sm_121\nEXIT", "sm_121a")).target.name == "sm_121a"


def test_a_fragment_gives_its_own_words_and_no_more(cli):
    source = "[B------:R-:W-:Y:S05] FADD R7, R0, +INF\n[B------:R-:W-:-:S01] FMUL R5, R5, -INF\n"
    words = [0x000FCA00000000007F80000000077421, 0x000FE20000400000FF80000005057820]
    assert cli("asm", "-", "-o", "-", "--format", "raw", stdin=source).stdout_bytes == pack_words(
        words
    )
    hexadecimal = cli("asm", "-", "-o", "-", "--format", "hex", stdin=source).stdout
    assert hexadecimal == "".join(f"{word:032x}\n" for word in words)


def test_raw_output_is_one_kernels_section(cli):
    source = SOURCE + ".kernel other\nEXIT\n"
    arguments = ("asm", "-", "-o", "-", "--format", "raw")
    assert "count, other" in cli(*arguments, stdin=source).stderr
    raw = cli(*arguments, "--kernel", "count", stdin=source).stdout_bytes
    assert raw == read_cubin(assemble(source)).kernel("count").code


def test_a_repeated_branch_gets_its_own_distance():
    line = "[B------:R-:W-:-:S05] BRA 0x0"
    words = build(f"{line}\n{line}\n", fragment=True).functions[0].words
    assert words == [encode(line, address=0), encode(line, address=16)]


def test_the_two_ways_past_the_checks_are_apart():
    misaligned = "IMAD.WIDE.U32 R13, R0, 0x10, R8\nEXIT"
    hazard = "[B------:R-:W-:-:S01] MOV R0, 0x1\n[B------:R-:W-:-:S05] MOV R1, R0\nEXIT"
    assert assemble(misaligned, checked=False) and assemble(hazard, check=False)
    for source, option in ((misaligned, "check"), (hazard, "checked")):
        with pytest.raises(SassError):
            assemble(source, **{option: False})
