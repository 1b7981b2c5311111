"""Edited listings, judged by nvdisasm, cuobjdump and pyelftools."""

import re
import struct
from io import BytesIO
from random import Random

import pytest
from elftools.elf.elffile import ELFFile

from sass121 import SassError, assemble, disassemble
from sass121.asm import build
from sass121.cubin import read_cubin
from sass121.cubin.moves import Moves
from tests.asm import samples
from tests.asm.samples import NOP, nop_before_each, replace_once


def doubled(cubin):
    return assemble(nop_before_each(disassemble(cubin)))


def elf(cubin):
    return ELFFile(BytesIO(cubin))


def attribute(cubin, name):
    dump = samples.run_on("cuobjdump", cubin, "-elf")
    values = re.findall(rf"EIATTR_{name}\n.*\n\s*Value:\s*(.*)", dump)
    return [int(number, 16) for value in values for number in value.split()]


@pytest.mark.parametrize(
    ("arch", "options"),
    [("sm_121", ()), ("sm_121", ("-G",)), ("sm_121", ("-rdc=true",)), ("sm_90", ("-lineinfo",))],
    ids=str,
)
def test_nvdisasm_sees_only_the_nops(arch, options):
    """With -g it also gives each instruction's source line."""
    cubin = samples.calls(arch, *options)
    edited = assemble(samples.nops_at_random(disassemble(cubin), Random(0)))
    before, after = (samples.nvdisasm_without_nops(each, "-g") for each in (cubin, edited))
    sizes = [len(read_cubin(each).kernel("calls").code) for each in (cubin, edited)]
    assert sizes[1] > sizes[0] and len(before) > 100
    assert samples.differences(before, after) == []


@pytest.mark.parametrize(
    "name", ["EXIT_INSTR_OFFSETS", "COOP_GROUP_INSTR_OFFSETS", "SYSCALL_OFFSETS"]
)
def test_attributes_stay_with_their_instructions(name):
    cubin = samples.calls("sm_121")
    before = attribute(cubin, name)
    assert before and attribute(doubled(cubin), name) == [2 * a + 16 for a in before]


@pytest.mark.parametrize("arch", samples.ARCHES)
def test_jump_and_function_tables_follow(arch):
    def table(cubin, kernel):
        data = elf(cubin).get_section_by_name(f".nv.constant2.{kernel}").data()
        return [value for (value,) in struct.iter_unpack("<I", data)]

    for cubin, kernel in ((samples.jumps(arch), "jumps"), (samples.calls(arch), "calls")):
        before = table(cubin, kernel)
        assert table(doubled(cubin), kernel) == [a if a % 16 else 2 * a for a in before] != before


def test_indirect_branches_keep_their_base():
    cubin = samples.jumps("sm_121")
    before, after = map(samples.nvdisasm_without_nops, (cubin, doubled(cubin)))
    assert sum("base 0" in text for _, text, _ in after) == 2
    assert samples.differences(before, after) == []


def test_symbols_and_relocations_follow():
    def symbols(cubin):
        table = elf(cubin).get_section_by_name(".symtab").iter_symbols()
        return [(s["st_value"], s["st_size"]) for s in table if s["st_info"]["type"] == "STT_FUNC"]

    def relocations(cubin):
        entries = elf(cubin).get_section_by_name(".rela.text.calls").iter_relocations()
        return [(entry["r_offset"], entry["r_addend"]) for entry in entries]

    whole, separate = samples.calls("sm_90"), samples.calls("sm_90", "-rdc=true")
    assert symbols(doubled(whole)) == [(2 * value, 2 * size) for value, size in symbols(whole)]
    assert relocations(doubled(separate)) == [(2 * a + 16, 2 * b) for a, b in relocations(separate)]


def test_call_frames_follow():
    def frames(cubin):
        dump = samples.run_on("cuobjdump", cubin, "-elf")
        return [
            int(n, 16) for n in re.findall(r"(?:initial_location|address_range):\s+(\w+)", dump)
        ]

    cubin = samples.calls("sm_90")
    assert frames(doubled(cubin)) == [2 * value for value in frames(cubin)] != []


def test_segments_still_hold_their_sections():
    def contents(cubin):
        file = elf(cubin)
        stored = [s for s in file.iter_sections() if s["sh_type"] == "SHT_PROGBITS"]
        return [[s.name for s in stored if p.section_in_segment(s)] for p in file.iter_segments()]

    cubin = samples.calls("sm_121")
    assert contents(doubled(cubin)) == contents(cubin)


def test_deleting_the_nops_restores_the_code():
    cubin = samples.calls("sm_90")
    restored = assemble(disassemble(doubled(cubin)).replace(NOP + "\n", ""))
    assert read_cubin(restored).functions == read_cubin(cubin).functions


def test_bare_nops_change_no_other_control_bits():
    cubin = samples.jumps("sm_121")
    words = read_cubin(assemble(nop_before_each(disassemble(cubin), "NOP"))).kernel().words
    before = read_cubin(cubin).kernel().words
    assert [word >> 105 for word in words[1::2]] == [word >> 105 for word in before]


def test_marked_instructions_take_their_records_along():
    listing = disassemble(samples.calls("sm_90"))
    (address,) = attribute(samples.calls("sm_90"), "COOP_GROUP_INSTR_OFFSETS")
    copied = assemble(replace_once(listing, r"^.*SHFL.*\n", r"\g<0>\g<0>"), check=False)
    assert attribute(copied, "COOP_GROUP_INSTR_OFFSETS") == [address, address + 16]
    assert attribute(copied, "COOP_GROUP_MASK_REGIDS") == [0xFFFFFFFF] * 2
    deleted = build(replace_once(listing, r"^.*SHFL.*\n", ""), check=False)
    assert attribute(deleted.cubin, "COOP_GROUP_INSTR_OFFSETS") == []
    assert "record is dropped" in deleted.warnings[0].message


def test_new_exits_registers_barriers_and_directives_are_recorded():
    added = (
        ".param f32 scale\n.shared 100\n.max_threads 64\n@!PT EXIT\nCS2R R40, SRZ\nBAR.SYNC 0x2\n"
    )
    listing = replace_once(disassemble(samples.jumps("sm_90")), r"^\.registers", added + r"\g<0>")
    cubin = assemble(listing)
    usage = samples.run_on("cuobjdump", cubin, "-res-usage")
    assert "REG:44" in usage and "SHARED:1124" in usage and f"CONSTANT[0]:{0x210 + 16}" in usage
    assert attribute(cubin, "EXIT_INSTR_OFFSETS")[0] == 0
    assert attribute(cubin, "NUM_BARRIERS") == [3]
    assert attribute(cubin, "MAX_THREADS") == [64, 1, 1]


def test_a_kernels_registers_cover_an_edited_callee():
    listing = disassemble(samples.calls("sm_90", "-G"))
    edited = replace_once(listing, r"^\.function _Z6squarei\n", r"\g<0>MOV R90, RZ\n")
    assert read_cubin(assemble(edited)).kernel("calls").registers == 93


def test_only_edited_kernels_are_checked():
    hazard = "[B------:R-:W-:-:S01] MOV R0, 0x1\n[B------:R-:W-:-:S05] MOV R1, R0\nEXIT"
    listing = disassemble(assemble(hazard, check=False))
    assert assemble(listing) == assemble(hazard, check=False)
    with pytest.raises(SassError, match="R0"):
        assemble(listing.replace("0x1 ;", "0x2 ;"))


def test_a_reference_that_cannot_move_is_named():
    listing = disassemble(samples.jumps("sm_90"))
    unknown = disassemble(assemble(listing.replace("EIATTR_SW_WAR 0x8", "0x7e 0x40")))
    assert assemble(unknown.replace("0x4d,", "0x4e,")) != assemble(unknown)
    with pytest.raises(SassError, match="cannot follow: attribute 0x7e is unknown"):
        assemble(nop_before_each(unknown))
    no_table = disassemble(assemble(re.sub(r"\.word .*", ".word 0", listing)))
    with pytest.raises(SassError, match="its jump table was not found"):
        assemble(nop_before_each(no_table))


RETURNS = """
    MOV R6, 0x30
    {caller}
    CALL.REL.NOINC function
    EXIT
function:
    {callee}
    MOV R5, RZ
    RET.REL.NODEC R4 `(.L_start)
"""


@pytest.mark.parametrize(("caller", "callee"), [("MOV R4, 0x30", "NOP"), ("NOP", "MOV R4, 0x30")])
def test_a_constant_equal_to_a_return_address_stays(caller, callee):
    edited = disassemble(doubled(assemble(RETURNS.format(caller=caller, callee=callee))))
    assert "MOV R6, 0x30" in edited and "MOV R4, `(.L_0060)" in edited


def test_each_return_may_load_the_address_anew():
    callee = "MOV R4, 0x30\nMOV R5, RZ\n@P0 RET.REL.NODEC R4 `(.L_start)\nMOV R4, 0x30"
    source = RETURNS.format(caller="NOP", callee=callee)
    edited = disassemble(doubled(assemble(source)))
    assert "MOV R6, 0x30" in edited and edited.count("MOV R4, `(.L_0060)") == 2
    spilled = source.replace("0x30\n    MOV R5", "0x30\nSTL [R1], R4\nLDL R4, [R1]\nMOV R5")
    with pytest.raises(SassError, match="not clear which MOV loads its return address"):
        doubled(assemble(spilled))


def test_edited_code_loses_its_mercury_copy(cli):
    unedited = disassemble(samples.jumps("sm_121"))
    assert read_cubin(assemble(unedited)).has_mercury
    for listing, options in (
        (unedited, ["--strip-mercury"]),
        (unedited.replace(".registers", ".shared 64\n.registers"), []),
        (unedited.replace(".registers", ".max_threads 64\n.registers"), []),
    ):
        result = cli("asm", "-", "-o", "-", *options, stdin=listing)
        assert not read_cubin(result.stdout_bytes).has_mercury
    for options in ([], ["--keep-mercury"]):
        result = cli("schedule", "-", "-o", "-", *options, stdin=samples.jumps("sm_121"))
        has_mercury = read_cubin(result.stdout_bytes).has_mercury
        assert has_mercury == bool(options) == ("Mercury" in result.stderr)
    listing = nop_before_each(unedited)
    kept, stripped = (
        cli("asm", "-", "-o", "-", *o, stdin=listing) for o in (["--keep-mercury"], [])
    )
    assert "Mercury" in kept.stderr and read_cubin(kept.stdout_bytes).has_mercury
    assert not stripped.stderr
    names = [[s.name for s in elf(r.stdout_bytes).iter_sections()] for r in (kept, stripped)]
    assert [name for name in names[0] if "merc" not in name] == names[1]
    assert b"merc" not in stripped.stdout_bytes
    assert "BRX" in samples.run_on("cuobjdump", stripped.stdout_bytes, "-sass")


@pytest.mark.parametrize(
    ("new", "starts"),
    [
        (b"abcXYdefghi", [0, 1, 2, 3, 6, 7]),
        (b"abefghi", [0, 1, 2, 2, 2, 3]),
        (b"aXcdefghi", range(6)),
    ],
)
def test_debugging_data_finds_its_instructions(new, starts):
    moves = Moves(b"abcdefghi", new)
    assert [moves(16 * index) // 16 for index in range(6)] == list(starts)
    assert moves(16 * 9) == 16 * len(new) and moves.has_moved == (len(new) != 9)


def test_bare_words_with_a_jump_table_cannot_move(cli):
    listing = cli("disasm", "-", stdin=read_cubin(samples.jumps("sm_121")).kernel().code).stdout
    assert "jump table" in cli("asm", "-", "-o", "-", stdin=nop_before_each(listing)).stderr
