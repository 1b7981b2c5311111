"""A mnemonic is taken out of the tables, and one word from ptxas must bring it back."""

import random

import pytest

from sass121 import SassError
from sass121.codec import Codec
from sass121.isa.table import TableFile, shipped_files
from sass121.probe.differential import compare, words_over_forms
from sass121.probe.entries import recover_entries

WORDS = {
    "MUFU": ("000e2200000009001000000c00087308", "MUFU.EX2.F16 R8, R12.H1"),
    "FFMA": ("144fe200000000040000000500097223", "FFMA R9, R0.reuse, R5, R4.reuse"),
    "DADD": ("004e2400000000003ff8000004047429", "DADD R4, R4, 1.5"),
    "HFMA2": ("010fe400002000073f80c02006077831", "HFMA2.BF16_V2 R7, R6, 1, -2.5, R7"),
    "IADD3": ("000fca0007f3e0ff8000000f0c0f7210", "IADD3 R15, P1, PT, R12, -R15, RZ"),
    "I2F": ("000fe200003010000000000800197312", "I2F.U64 R25, R8"),
    "LDG": ("000ea8000c1e1900fffffc0402177981", "LDG.E R23, desc[UR4][R2.64+-0x4]"),
    "LDCU": ("000e620008000c0000c02000ff4877ac", "LDCU.128 UR72, c[0x3][0x100]"),
    "S2R": ("000ee8000000390000000000001b7919", "S2R R27, SR_LTMASK"),
    "HMMA": ("004fde0000041810000000180810723c", "HMMA.16816.F32.BF16 R16, R8, R24, R16"),
    "BSSY": ("000fe200038002000000064000017945", "BSSY.RECONVERGENT B1, 0x650"),
}


def codec_without(mnemonic, *extra):
    renamed = f"op REMOVED_{mnemonic} "
    files = []
    for file in shipped_files():
        blocks = file.text.replace(f"op {mnemonic}\n", f"{renamed}\n").replace(
            f"op {mnemonic} ", renamed
        )
        lines, is_removed = [], False
        for line in blocks.split("\n"):
            is_removed = line.startswith(renamed) or (is_removed and line.startswith(" "))
            lines += [] if is_removed else [line]
        files.append(TableFile(file.name, "\n".join(lines)))
    return Codec("sm_121", [*extra, *files])


@pytest.mark.parametrize("mnemonic", WORDS)
def test_one_word_brings_a_mnemonic_back(mnemonic):
    word, text = int(WORDS[mnemonic][0], 16), WORDS[mnemonic][1]
    with pytest.raises(SassError, match="cannot decode"):
        codec_without(mnemonic).decode(word)
    entries = TableFile("recovered.isa", recover_entries([word], "sm_121"))
    codec = codec_without(mnemonic, entries)
    instruction = codec.decode(word)
    assert instruction.text == text
    assert codec.encode(f"{instruction.control} {text}") == word
    assert instruction.registers == Codec("sm_121", shipped_files()).decode(word).registers
    alone = Codec("sm_121", [entries, *(f for f in shipped_files() if "common" in f.name)])
    assert compare(alone, words_over_forms(alone, 300, random.Random(1))).findings == []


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
