"""A large listing is shared with a forked child, and must come out as it does on one core."""

import os
import subprocess
import sys

import pytest

from sass121.asm.ahead import MIN_INSTRUCTIONS
from sass121.cubin import read_cubin
from sass121.toolkit.libraries import extract_cubins, find_library


def command(*arguments, stdin, cores):
    chosen = sorted(os.sched_getaffinity(0))[:cores]
    return subprocess.run(
        [sys.executable, "-m", "sass121", *arguments],
        input=stdin,
        capture_output=True,
        preexec_fn=lambda: os.sched_setaffinity(0, chosen),
    )


@pytest.fixture(scope="module")
def code():
    cubins = map(read_cubin, extract_cubins(find_library("nvjpeg"), "sm_121").values())
    unknown_word = b"\x01" * 16
    code = b"".join(function.code for cubin in cubins for function in cubin.functions)
    assert len(code) > 16 * MIN_INSTRUCTIONS
    return code + unknown_word


def test_the_listing_and_its_words_are_the_same(code):
    one, two = (command("disasm", "-", "--format", "raw", stdin=code, cores=n) for n in (1, 2))
    assert (one.returncode, one.stdout, one.stderr) == (0, two.stdout, two.stderr)
    assert command("asm", "-", "-o", "-", stdin=two.stdout, cores=2).stdout == code


def test_errors_in_both_halves_are_reported():
    lines = ["FADD R0, R1, R256", *["MOV R0, R1"] * MIN_INSTRUCTIONS, "SEL R0, R1, R256, PT"]
    source = "".join(f"    [B------:R-:W-:Y:S04] {line} ;\n" for line in lines).encode()
    result = command("asm", "-", "--format", "hex", "-o", "-", stdin=source, cores=2)
    assert (result.returncode, result.stderr.count(b"error: R256")) == (1, 2)
