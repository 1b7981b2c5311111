import re
from functools import cache

import pytest

from sass121.bits import WORD_BYTES
from sass121.codec import get_codec
from sass121.files import data_path, read_text
from sass121.golden.record import record
from sass121.golden.words import read_cases, shipped_files
from sass121.isa.targets import TABLE_TAGS
from sass121.toolkit.nvdisasm import disassemble_words

TARGETS = ("sm_121", "sm_90")

# The 59 core kinds, as patterns of nvdisasm's text. Most are an opcode with exactly its modifiers.
OPCODES = """
    NOP S2R LDC LDC.64 LDCU LDCU.64 IADD3 IMAD IMAD.WIDE.U32 IMAD.HI.U32 ISETP.GE.AND
    ISETP.GE.U32.AND SHF.R.U32.HI SHF.L.U32 FADD FMUL FFMA FSEL I2FP.F32.S32 F2I.TRUNC.NTZ MUFU.RCP
    MUFU.RSQ MUFU.EX2 HMMA.16816.F32 HMMA.16816.F32.BF16 LDG.E LDG.E.U16 LDG.E.64 LDG.E.128
    LDG.E.STRONG.SYS LDG.E.MMIO.GPU STG.E STG.E.EF STG.E.STRONG.SYS ATOMG.E.ADD.STRONG.SYS
    ATOMG.E.EXCH.STRONG.SYS LDS LDS.U8 LDS.128 STS STS.U8 MEMBAR.ALL.SYS MEMBAR.SC.SYS CCTL.IVALL
    BAR.SYNC.DEFER_BLOCKING SHFL.DOWN BRA EXIT BSSY.RECONVERGENT BSYNC.RECONVERGENT
"""
KINDS = {opcode: re.escape(opcode) + "( |$)" for opcode in OPCODES.split()} | {
    "MOV from RZ": r"MOV R\d+, RZ$",
    "MOV immediate": r"MOV R\d+, 0x\w+$",
    "LOP3.LUT as AND": r"LOP3\.LUT R.*, 0xc0, !PT",
    "LOP3.LUT as XOR": r"LOP3\.LUT R.*, 0x3c, !PT",
    "LOP3.LUT with any table": r"LOP3\.LUT R.*, 0x(96|e8), !PT",
    "FADD with a negated source": r"FADD R.*, -R\d+",
    "FSETP": r"FSETP\.",
    "FMNMX as min": r"FMNMX R.*, PT$",
    "FMNMX as max": r"FMNMX R.*, !PT$",
}


@cache
def cases_of(target):
    paths = [path for path in shipped_files() if path.parent.name == target]
    return [case for path in paths for case in read_cases(read_text(path), path.name)]


def bare(case):
    """The text less its prefix, and less what only the lossless form has."""
    return re.sub(r"^\[\S+\] |(?<=NAN)\(\w+\)| \{[0-9:,]+=.*\}$", "", case.text)


def on_hopper(pattern):
    return pattern.replace("LDCU", "ULDC").replace(r"\.RECONVERGENT", "")


@pytest.mark.parametrize("target", TARGETS)
def test_each_of_the_59_kinds_has_a_word(target):
    texts = "\n".join(re.sub(r"^@\S+ ", "", bare(case)) for case in cases_of(target))
    adapt = on_hopper if target == "sm_90" else str
    assert len(KINDS) == 59
    assert [kind for kind, p in KINDS.items() if not re.search(f"(?m)^{adapt(p)}", texts)] == []


@pytest.mark.parametrize("target", TABLE_TAGS)
def test_nvdisasm_prints_the_recorded_text_and_so_does_decode(target):
    codec, cases = get_codec(target), cases_of(target)
    readings = disassemble_words([case.word for case in cases], target)
    for index, (case, reading) in enumerate(zip(cases, readings, strict=True)):
        assert codec.decode(case.word, index * WORD_BYTES).text == reading
        text = codec.decode(case.word, case.address).text
        assert text.replace(" ", "") == bare(case).replace(" ", "")


@pytest.mark.parametrize("target", TARGETS)
def test_nvdisasms_text_alone_gives_each_compiled_word(target):
    """With the checks on, and with no help from hidden bits."""
    codec = get_codec(target)
    sources = {path.stem for path in data_path("golden", "probes").iterdir()}
    compiled = [case for case in cases_of(target) if case.place.file[:-4] in sources]
    assert len(compiled) > 2000
    for case in compiled:
        assert "=" not in case.text
        assert codec.encode(case.text) == case.word


@pytest.mark.parametrize(("target", "name"), [("sm_121", "tensor"), ("sm_90", "warp")])
def test_the_compiler_makes_the_shipped_words_again(target, name):
    source = data_path("golden", "probes", f"{name}.probe")
    again = record(source.read_bytes(), str(source), f"{target}a", distinct=True)
    assert again == read_text(data_path("golden", "words", target, f"{name}.txt"))


@pytest.mark.parametrize("target", TABLE_TAGS)
def test_every_opcode_and_mnemonic_of_the_tables_has_a_word(target):
    codec = get_codec(target)
    forms = [codec.decode(case.word).form for case in cases_of(target)]
    assert {form.opcode for form in forms} == set(codec.table.opcodes)
    assert {form.mnemonic for form in forms} == set(codec.table.entries)
