import re

import pytest

from sass121 import assemble, disassemble
from sass121.asm import build
from sass121.bits import pack_words
from sass121.cubin import read_cubin
from sass121.toolkit.libraries import extract_cubins, find_library
from tests.asm import samples


@pytest.mark.parametrize("arch", ["sm_121", "sm_120", "sm_90"])
def test_nvjpeg_comes_back_byte_for_byte(arch):
    cubins = extract_cubins(find_library("nvjpeg"), f".{arch}.")
    assert len(cubins) == 10
    for name, cubin in cubins.items():
        listing = disassemble(cubin)
        assert "    .raw " not in listing and ".fixed" not in listing, name
        program = build(listing)
        assert program.cubin == cubin and not program.warnings, name


@pytest.mark.parametrize("arch", samples.ARCHES)
@pytest.mark.parametrize("options", [(), ("-G",), ("-lineinfo",), ("-rdc=true",)], ids=str)
def test_each_kind_of_build_comes_back(arch, options):
    cubin = samples.calls(arch, *options)
    assert assemble(disassemble(cubin)) == cubin


def test_code_comes_first_with_its_directives():
    cubin = samples.calls("sm_121")
    code = disassemble(cubin).partition(".origin")[0]
    assert re.findall(r"^\.kernel (.*)", code, re.MULTILINE) == re.findall(
        r"Function : (.*)", samples.run_on("cuobjdump", cubin, "-sass")
    )
    assert ".param ptr p0\n.param b8 p1\n" in code
    assert ".shared 512\n.barriers 1\n.max_threads 128, 1, 1\n" in code
    size = sum(len(function.code) for function in read_cubin(cubin).functions)
    assert len(samples.INSTRUCTION.findall(code)) == size // 16


def test_bytes_outside_every_section_are_kept():
    cubin = samples.jumps("sm_90") + b"\0\0trailer\0\0"
    assert assemble(disassemble(cubin)) == cubin


def test_unknown_words_are_raw_and_counted(cli, tmp_path):
    original = read_cubin(samples.jumps("sm_121"))
    words = original.kernel().words
    cubin = original.with_words({"jumps": [*words[:-2], 0xFFF, 0xFFF]})
    result = cli("disasm", "-", stdin=cubin)
    assert result.stdout.count(f".raw 0x{0xFFF:032x}") == 2
    assert "2 unknown word" in result.stderr
    assert assemble(result.stdout) == cubin


@pytest.mark.parametrize("options", [["--addresses"], ["--kernel", "exch*"]], ids=str)
def test_listings_with_options_come_back(cli, options):
    cubin = samples.calls("sm_90")
    listing = cli("disasm", "-", *options, stdin=cubin).stdout
    assert (".kernel calls" in listing) == ("--kernel" not in options)
    assert assemble(listing) == cubin


@pytest.mark.parametrize("form", ["raw", "hex"])
def test_bare_words_come_back_in_their_own_format(cli, form):
    words = read_cubin(samples.calls("sm_90")).kernel("calls").words
    data = pack_words(words) if form == "raw" else "".join(f"{w:032x}\n" for w in words).encode()
    listing = cli("disasm", "-", "--arch", "sm_90", stdin=data).stdout
    assert cli("asm", "-", "-o", "-", stdin=listing).stdout_bytes == data


def test_odd_names_stay_text(cli):
    name = b'\x1b[2J\n"\\\xff'
    cubin = samples.calls("sm_121").replace(b"exchange", name)
    for command in (["disasm"], ["info"], ["info", "--json"]):
        output = cli(*command, "-", stdin=cubin).stdout
        assert output.isascii() and output.replace("\n", "").isprintable()
        assert "x1b[2J" in output
    assert assemble(disassemble(cubin)) == cubin


def test_a_kernel_can_be_renamed_throughout():
    cubin = assemble(disassemble(samples.jumps("sm_121")).replace("jumps", "longer_name"))
    assert "Function : longer_name" in samples.run_on("cuobjdump", cubin, "-sass")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace(".listing 1", ".listing 2"), "listing of version 2"),
        (lambda text: text[: text.rindex(".section")], "cut short"),
        (lambda text: text.partition(".origin")[0], "no .elf part"),
        (lambda text: text + text, "nothing may follow .end"),
        (lambda text: text.replace(".arch sm_121", ".arch sm_120"), ".arch says sm_120"),
        (lambda text: text.replace(".zero auto", ".zero 0xffffffff"), "limit of 268435456"),
        (lambda text: text.replace(".section 4", ".section 5"), "this is section 4"),
        (lambda text: text.replace("EIATTR_SW_WAR", "EIATTR_SW_WART"), "mean EIATTR_SW_WAR?"),
    ],
)
def test_damaged_listings_are_refused(cli, change, message):
    result = cli("asm", "-", "-o", "-", stdin=change(disassemble(samples.jumps("sm_121"))))
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
