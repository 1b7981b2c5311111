"""What every command does with pipes, full disks, `-` and an output that is also its input."""

import os
import subprocess
import sys

import pytest

GOOD = "000fca00000000007f80000000077421 [B------:R-:W-:Y:S05] FADD R7, R0, +INF\n"
CHANGED = GOOD.replace("R7", "R8")


def sass121(*arguments, text="", **streams):
    command = [sys.executable, "-m", "sass121", *arguments]
    streams = {"stderr": subprocess.PIPE, **streams}
    return subprocess.run(command, input=text, text=True, check=False, **streams)


@pytest.mark.parametrize(("golden", "status"), [(GOOD, 0), (CHANGED, 1)])
def test_a_closed_pipe_leaves_the_verdict_as_it_is(golden, status):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = sass121("golden", "check", "-", text=golden, stdout=pipe, stderr=pipe)
    assert done.returncode == status


def test_a_full_disk_is_an_error_and_no_traceback():
    with open("/dev/full", "wb") as full:
        done = sass121("encode", "NOP", stdout=full)
    message = "sass121: error: cannot write standard output: No space left on device\n"
    assert (done.returncode, done.stderr) == (1, message)


def test_streams_that_were_never_open_count_as_empty():
    done = sass121("asm", "-", "-o", "-", preexec_fn=lambda: os.closerange(0, 2))
    assert (done.returncode, done.stderr) == (
        1,
        "<stdin>:1:1: error: the source has no instructions\n",
    )


def test_an_option_reads_standard_input(cli):
    table = "op MINE  [sm_121]\n  301   Rd, Rb\n"
    result = cli("encode", "--isa", "-", "MINE R1, R2", stdin=table)
    assert result.stdout == cli("encode", "BREV R1, R2").stdout != ""


@pytest.mark.parametrize("command", [("golden", "record"), ("asm",)])
def test_a_source_is_never_replaced_by_its_own_output(cli, tmp_path, command):
    source, link = tmp_path / "k.sass", tmp_path / "link"
    source.write_text("EXIT\n")
    link.symlink_to(source)
    result = cli(*command, source, "-o", link)
    assert result.exit_code == 2 and "would replace the input" in result.stderr
    assert source.read_text() == "EXIT\n"


def test_a_golden_file_is_recorded_anew_in_place(cli, tmp_path):
    path = tmp_path / "words.golden"
    path.write_text(CHANGED)
    assert cli("golden", "record", path, "-o", path).exit_code == 0
    assert path.read_text().split()[-4:] == GOOD.split()[-4:]


def test_a_file_name_need_not_be_utf8(cli, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.golden")
    path.write_text(GOOD)
    assert "caf\\udce9.golden" in cli("golden", "record", path).stdout
