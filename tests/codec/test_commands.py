import json
import subprocess
import sys

FADD = "[B------:R-:W-:Y:S05] FADD R7, R0, +INF"
FADD_WORD = "000fca00000000007f80000000077421"  # from ptxas
BRANCH = "[B------:R-:W-:Y:S00] BRA 0x220"
BRANCH_WORD = "000fc0000383fffffffffffc00fc7947"  # from ptxas, at 0x220


def test_encode_arguments_and_standard_input(cli):
    assert cli("encode", FADD, FADD).stdout == f"{FADD_WORD}\n" * 2
    typed = f"# a comment\r\n{FADD} ; // another\r\n\r\n".encode("utf-16")
    assert cli("encode", stdin=typed).stdout == f"{FADD_WORD}\n"
    assert json.loads(cli("encode", "--json", FADD).stdout)[0]["word"] == FADD_WORD


def test_encode_reports_every_error_and_prints_no_word(cli):
    result = cli("encode", stdin=f"MOV R256, R1\n{FADD}\n  FROB R0\n")
    assert (result.exit_code, result.stdout) == (1, "")
    lines = result.stderr.splitlines()
    assert lines[0].startswith("<stdin>:1:5: error: R256")
    assert lines[1:3] == ["MOV R256, R1", "    ^"]
    assert lines[3].startswith("<stdin>:3:3: error: unknown mnemonic FROB")


def test_unchecked(cli):
    assert cli("encode", "DADD R1, R2, R4").exit_code == 1
    assert cli("encode", "--unchecked", "DADD R1, R2, R4").exit_code == 0


def test_decode(cli):
    assert cli("decode", f"0x{FADD_WORD.upper()}").stdout == f"{FADD}\n"
    assert cli("decode", "--plain", stdin=FADD_WORD).stdout == "FADD R7, R0, +INF\n"


def test_targets_follow_the_address(cli):
    assert cli("decode", "--address", "0x220", BRANCH_WORD).stdout == f"{BRANCH}\n"
    assert cli("encode", "--address", 544, BRANCH).stdout == f"{BRANCH_WORD}\n"
    assert cli("encode", "--address", 3, BRANCH).exit_code == 2


def test_an_unknown_word_is_listed_raw_and_encodes_back(cli):
    unknown = "f" * 32
    result = cli("decode", unknown, FADD_WORD)
    assert (result.exit_code, result.stdout) == (1, f".raw 0x{unknown}\n{FADD}\n")
    assert cli("encode", stdin=result.stdout).stdout.split() == [unknown, FADD_WORD]


def test_a_short_word_is_refused(cli):
    result = cli("decode", FADD_WORD[1:])
    assert result.exit_code == 1
    assert "32 hex digits" in result.stderr


def test_explain_accounts_for_every_bit(cli):
    report = json.loads(cli("explain", "--json", FADD_WORD).stdout)
    assert report == json.loads(cli("explain", "--json", FADD).stdout)
    assert sum(field["width"] for field in report["fields"]) == 128
    fields = {field["bits"]: field for field in report["fields"]}
    assert (fields["16:8"]["shown"], fields["32:32"]["value"]) == ("R7", 0x7F800000)
    assert (report["reads"], report["writes"]) == (["R0"], ["R7"])


def test_explain_a_mnemonic(cli):
    assert "c[integer][integer]" in cli("explain", "fadd", "--arch", "sm_90").stdout
    assert "c[" not in cli("explain", "fadd").stdout
    forms = json.loads(cli("explain", "--json", "IMAD.WIDE").stdout)["forms"]
    assert forms
    assert all(form["pattern"].startswith("IMAD.WIDE") for form in forms)
    assert "did you mean FADD" in cli("explain", "FADDD").stderr


def test_encoding_imports_nothing_heavy():
    program = (
        "import sys; from sass121.cli.main import main\n"
        "main(['encode', 'NOP'], standalone_mode=False)\n"
        "print(*{'numpy', 'numba', 'llvmlite', 'rich', 'cuda', 'elftools'} & set(sys.modules))"
    )
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert result.stdout.splitlines()[1:] == [""]
