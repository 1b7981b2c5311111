"""The files that `disasm` and `info` take, and what they say of the others."""

import json
import os
import pty
import re
import subprocess
import sys

import click
import pytest
from pygments.token import Error, Keyword, Name

from sass121 import assemble, disassemble
from sass121.cubin import Function, load, read_cubin
from sass121.cubin.occupancy import occupancy
from sass121.isa.targets import get_target
from sass121.syntax.highlight import SassLexer
from sass121.toolkit.compilers import compile_ptx
from sass121.toolkit.libraries import find_library
from sass121.toolkit.programs import run_program
from tests.asm import samples

COMMAND = [sys.executable, "-m", "sass121"]


@pytest.fixture
def fatbin(tmp_path):
    images = []
    for arch in samples.ARCHES:
        (tmp_path / arch).write_bytes(samples.jumps(arch))
        images.append(f"--image3=kind=elf,sm={arch[3:]},file={arch}")
    run_program("fatbinary", "--create=k.fatbin", "-64", *images, cwd=tmp_path)
    return tmp_path / "k.fatbin"


def test_a_fatbin_gives_the_cubin_of_a_target(cli, fatbin):
    default = cli("disasm", fatbin)
    assert assemble(default.stdout) == samples.jumps("sm_121") and "sm_90" in default.stderr
    assert assemble(cli("disasm", fatbin, "--arch", "sm_90").stdout) == samples.jumps("sm_90")
    assert "none for sm_120" in cli("disasm", fatbin, "--arch", "sm_120").stderr


def test_a_library_gives_the_cubin_that_has_a_kernel():
    library = find_library("nvjpeg").read_bytes()
    images = load(library, "lib", "sm_90")
    wanted = images[3].functions[0]
    (chosen,) = load(library, "lib", "sm_90", [wanted.name])
    assert len(images) == 10 and chosen.functions == [wanted]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: data[:40], "ELF header ends at byte 64, but the file has 40"),
        (lambda data: data[:2000], "section table ends at byte"),
        (lambda data: b"\x7fELG" + data[4:], "not a cubin"),
        (lambda data: data[:4] + b"\1" + data[5:], "64-bit"),
        (lambda data: data[:62] + b"\xff\0" + data[64:], "section 255 is named"),
        (lambda data: data[:18] + b"\x3e\0" + data[20:], "holds no GPU code"),
        (lambda data: b"MOV R0, R1 ; NOP", "not a cubin"),
    ],
)
def test_damage_is_named(cli, damage, message):
    result = cli("disasm", "-", stdin=damage(samples.jumps("sm_121")))
    assert (result.exit_code, result.stdout) == (1, "") and message in result.stderr


def test_another_target_is_named(cli):
    ptx = ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry k() { ret; }"
    assert "the cubin is for sm_75" in cli("info", "-", stdin=compile_ptx(ptx, "sm_75")).stderr


def test_an_unknown_kernel_lists_the_known(cli):
    result = cli("info", "-", "--kernel", "call", stdin=samples.calls("sm_90"))
    assert result.exit_code == 1 and "exchange" in result.stderr


@pytest.mark.parametrize("arch", samples.ARCHES)
def test_info_agrees_with_cuobjdump(cli, arch):
    cubin = samples.calls(arch)
    kernels = json.loads(cli("info", "-", "--json", "--format", "raw", stdin=cubin).stdout)[
        "kernels"
    ]
    usage = samples.run_on("cuobjdump", cubin, "-res-usage")
    (kernel,) = [kernel for kernel in kernels if kernel["name"] == "exchange"]
    shared = kernel["shared_size"] + kernel["reserved_shared_size"]
    bank = kernel["parameters_offset"] + kernel["parameters_size"]
    assert f"REG:{kernel['registers']} STACK:0 SHARED:{shared} LOCAL:0 CONSTANT[0]:{bank}" in usage
    assert kernel["parameters"] == [{"offset": 0, "size": 8}, {"offset": 8, "size": 1}]
    assert (kernel["barriers"], kernel["occupancy"]["threads"]) == (1, 128)
    assert kernel["instruction_mix"]["SHFL"] == 1
    assert bytes.fromhex(kernel["code"]) == read_cubin(cubin).kernel("exchange").code
    assert re.search(rf"registers +{kernel['registers']}\n", cli("info", "-", stdin=cubin).stdout)


# From cudaOccMaxActiveBlocksPerMultiprocessor in CUDA 13.0's cuda_occupancy.h.
@pytest.mark.parametrize(
    ("arch", "registers", "shared", "barriers", "threads", "blocks"),
    [
        ("sm_121", 16, 0, 0, 32, 24),
        ("sm_121", 16, 0, 2, 32, 12),
        ("sm_121", 16, 0, 1, 1024, 1),
        ("sm_121", 72, 0, 1, 96, 9),
        ("sm_121", 32, 24577, 1, 128, 3),
        ("sm_121", 255, 0, 1, 288, 0),
        ("sm_90", 33, 0, 1, 256, 6),
        ("sm_90", 32, 49152, 1, 64, 4),
        ("sm_90", 32, 0, 16, 32, 4),
        ("sm_86", 32, 0, 4, 32, 16),
        ("sm_110", 32, 0, 4, 32, 6),
    ],
)
def test_occupancy(arch, registers, shared, barriers, threads, blocks):
    kernel = Function("k", b"", registers=registers, shared_size=shared, barriers=barriers)
    assert occupancy(kernel, get_target(arch), threads).blocks == blocks


def test_colour_changes_no_text(cli):
    cubin = samples.jumps("sm_121")
    listing, coloured = disassemble(cubin), cli("disasm", "-", "--color", stdin=cubin).stdout
    assert coloured != listing == click.unstyle(coloured)
    tokens = list(SassLexer().get_tokens(listing))
    assert {(Keyword, "BRX"), (Name.Variable, "R1"), (Name.Label, "`(.L_start)")} <= set(tokens)
    assert Error not in dict(tokens)


def test_a_terminal_gets_colour_and_a_closed_pipe_no_complaint(tmp_path):
    (tmp_path / "k.cubin").write_bytes(assemble("EXIT"))
    command = [*COMMAND, "disasm", tmp_path / "k.cubin", "--code-only"]
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    ours, theirs = pty.openpty()
    subprocess.run(command, stdout=theirs, env=environment, check=True)
    assert b"\x1b[" in os.read(ours, 4096)
    reader, writer = os.pipe()
    os.close(reader)
    closed = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    assert (closed.returncode, closed.stderr) == (0, b"")
    for descriptor in (ours, theirs, writer):
        os.close(descriptor)


@pytest.mark.parametrize(("command", "content"), [("asm", b"EXIT"), ("disasm", b"0" * 32)])
def test_the_output_does_not_replace_the_input(cli, tmp_path, command, content):
    (path := tmp_path / "file").write_bytes(content)
    assert cli(command, path, "-o", path).exit_code == 2 and path.read_bytes() == content
