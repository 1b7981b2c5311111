"""With the shipped entries hidden, one word from ptxas must bring a form back."""

import random

from sass121.codec import Codec, get_codec
from sass121.isa.model import OPCODE_FIELD
from sass121.isa.table import TableFile, vocabulary
from sass121.probe.differential import compare, words_over_forms, words_over_opcodes
from sass121.probe.entries import recover_entries
from sass121.toolkit.nvdisasm import FatalWords, disassemble_anywhere, disassemble_words

WORDS = {
    0x000E2200000009001000000C00087308: "MUFU.EX2.F16 R8, R12.H1",
    0x144FE200000000040000000500097223: "FFMA R9, R0.reuse, R5, R4.reuse",
    0x004E2400000000003FF8000004047429: "DADD R4, R4, 1.5",
    0x010FE400002000073F80C02006077831: "HFMA2.BF16_V2 R7, R6, 1, -2.5, R7",
    0x000FCA0007F3E0FF8000000F0C0F7210: "IADD3 R15, P1, PT, R12, -R15, RZ",
    0x000FE200003010000000000800197312: "I2F.U64 R25, R8",
    0x000EA8000C1E1900FFFFFC0402177981: "LDG.E R23, desc[UR4][R2.64+-0x4]",
    0x000E620008000C0000C02000FF4877AC: "LDCU.128 UR72, c[0x3][0x100]",
    0x000EE8000000390000000000001B7919: "S2R R27, SR_LTMASK",
    0x004FDE0000041810000000180810723C: "HMMA.16816.F32.BF16 R16, R8, R24, R16",
    0x000FE200038002000000064000017945: "BSSY.RECONVERGENT B1, 0x650",
}


def codec_of(entries, arch):
    return Codec(arch, [TableFile("recovered.isa", entries), vocabulary()])


def test_one_word_brings_a_form_back():
    codec = codec_of(recover_entries(list(WORDS), "sm_121"), "sm_121")
    assert len(codec.table.forms()) == len(WORDS)
    for word, text in WORDS.items():
        instruction = codec.decode(word)
        assert instruction.text == text
        assert codec.encode(f"{instruction.control} {text}") == word
        assert instruction.registers == get_codec("sm_121").decode(word).registers
    assert compare(codec, words_over_forms(codec, 300, random.Random(1))).findings == []


def test_all_forms_of_an_opcode_come_from_one_word():
    (word,) = [word for word, text in WORDS.items() if text.startswith("IADD3")]
    codec = codec_of(recover_entries([word], "sm_86", every_form=True), "sm_86")
    others = words_over_opcodes([OPCODE_FIELD.extract(word)], 2000, random.Random(1))
    comparison = compare(codec, others)
    assert comparison.defined > 1000 and comparison.findings == []
    text = "IADD3.X R1, R2, ~R3, R4, P0, !PT"
    assert disassemble_words([codec.encode(text)], "sm_86") == [text]


def test_the_entry_is_the_same_for_another_word_of_the_form(cli):
    first = cli("probe", "recover", "--arch", "sm_90", "000fca00000000007f80000000077421")
    second = cli("probe", "recover", "--arch", "sm_90", "000fe2000000000000000001080b7421")
    assert first.stdout == second.stdout
    assert "421   Rd, fa, F32" in first.stdout


def test_a_word_that_nvdisasm_rejects_is_refused(cli, tmp_path):
    result = cli("probe", "recover", "0" * 28 + "7001", "-o", tmp_path / "out.isa")
    assert result.exit_code == 1
    assert "nvdisasm rejects" in result.stderr
    assert not (tmp_path / "out.isa").exists()


def test_a_word_of_another_mnemonic_is_refused(cli):
    result = cli("probe", "recover", "--mnemonic", "brev", "0" * 28 + "7918")
    assert result.exit_code == 1 and "`NOP` on sm_121, which is no brev" in result.stderr


def test_a_target_that_nvdisasm_does_not_know_is_named(cli):
    result = cli("probe", "recover", "--arch", "sm_999", "0" * 28 + "7918")
    assert result.exit_code == 2 and "does not know sm_999" in result.stderr


def test_a_word_that_kills_nvdisasm_costs_only_its_own_answer():
    nop, killer = 0x000FC000000000000000000000007918, 0x000FE22000003200020001D080028321
    fatal = FatalWords()
    answers = disassemble_anywhere([nop, killer, nop + 0x1000, killer, nop], "sm_75", fatal)
    assert [text for _, text in answers] == ["NOP", None, "@!P0 NOP", None, "NOP"]
    assert fatal.among([nop, killer]) == {1}
