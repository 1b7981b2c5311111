import json
from pathlib import Path

import pytest

import sass121

CASES = [json.loads(line) for line in Path(__file__).with_name("refusals.jsonl").open()]

# The text, what the message must hold, and what the caret must point at.
MESSAGES = [
    ("MOV R256, R1", "R256 is out of range: the field holds R0 to R254, and RZ", "R256"),
    ("MOV R255, R1", "after R254 comes RZ", "R255"),
    ("FSEL R0, R1, R2, P7", "after P6 comes PT", "P7"),
    ("LDS R0, [R1+0x800000]", "-0x800000 to 0x7fffff", "[R1"),
    ("MOV R0, 0x100000000", "0x100000000 is out of range", "0x1"),
    ("IADD.64 R0, R2, 0xffffffff", "-0x80000000 to 0x7fffffff", "0xf"),
    ("FMAD R0, R1, R2, R3", "unknown mnemonic FMAD: did you mean", "FMAD"),
    ("FADD.FTZZ R0, R1, R2", "no modifier .FTZZ: did you mean .FTZ", ".FTZZ"),
    ("FADD.RM.FTZ R0, R1, R2", "did you mean FADD.FTZ.RM", ".RM"),
    ("FADD.RM.RZ R0, R1, R2", ".RM and .RZ compete", ".RZ"),
    ("ISETP.GE P0, PT, R1, R2, PT", "<.AND|.OR|.XOR>", ".GE"),
    ("FADD R0, R1", "the nearest is 'FADD R, R, R'", "R0"),
    ("FADD R0, R1, c[0x0][0x10]", "only on sm_80, sm_86, sm_89, sm_90)", "R0"),
    ("ULDC UR4, c[0x0][0x10]", "only on sm_80, sm_86, sm_89, sm_90)", "ULDC"),
    ("S2R R0, SR_TID.W", "try SR_TID.", "SR_"),
    ("FADD R0, R1, 0x3f800000", "0f3F800000", "0x3"),
    ("FADD R0, R1, \u22121.5", "U+2212 (MINUS SIGN)", "\u2212"),
    ("LDG.E R0, [R2.64]", "the suffix .64 is not valid", "[R2"),
    ("MOV R0, 1.5", "0x3f800000 for 1.0", "R0"),
    ("FMUL R0, R1, 0.5f", "without C's f", "0.5f"),
    ("@UP0 NOP", "guarded by a P register", "@"),
    ("FADD R0, R1.H1, R2", "the suffix .H1 is not valid", "R1"),
    ("IMAD.MOV.U32 R0, R1, R2, R3", "leave out .MOV", "IMAD"),
    ("BRA 0x108", "0x108 is not a multiple of 16", "0x108"),
    ("LDG.E.64 R254, desc[UR4][R2.64]", "runs past R254", "R254"),
    ("LDG.E R0, desc[UR4][R3.64]", "R3 spans 2 registers", "desc"),
    ("BAR.SYNC R1, R2", "share a field", "R2"),
    ("[B------:R-:W-:Y:S16] NOP", "16 is above the limit of 15", "["),
    ("[B1-----:R-:W-:Y:S01] NOP", "wait mask", "["),
    ("[B------:R-:W6:Y:S01] S2R R0, SR_TID.X", "no scoreboard 6", "["),
    ("[B------:R-:W-:Y:S01] FADD R0, R1.reuse, R2", ".reuse has no effect with Y", "["),
    ("FADD R0, R1, R2 {16:8=0x5}", "not hidden", "{"),
    ("FADD R0, R1, R2 {105:4=0x1}", "not hidden", "{"),
    ("FADD R0, R1, R2 {64:8=0x100}", "0x100 does not fit", "{"),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["text"])
def test_is_refused(case):
    with pytest.raises(sass121.SassError):
        sass121.encode(case["text"])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["text"])
def test_unchecked_lets_through_only_what_has_an_encoding(case):
    if case["basis"].startswith("encodable"):
        assert sass121.decode(sass121.encode(case["text"], checked=False)).text == case["text"]
    else:
        with pytest.raises(sass121.SassError):
            sass121.encode(case["text"], checked=False)


def test_a_word_made_unchecked_is_still_refused_when_checked():
    text = "[B------:R-:W-:Y:S04] DADD R1, R2, R4"
    sass121.encode(text, checked=False)
    with pytest.raises(sass121.SassError, match="R1 spans 2"):
        sass121.encode(text)


@pytest.mark.parametrize(("text", "message", "culprit"), MESSAGES)
def test_message_and_position(text, message, culprit):
    with pytest.raises(sass121.SassError) as refusal:
        sass121.encode(text)
    assert message in str(refusal.value)
    assert text[refusal.value.offset :].startswith(culprit)


@pytest.mark.parametrize("word", [-1, 1 << 128, 0, (1 << 128) - 1])
def test_what_is_no_instruction_does_not_decode(word):
    with pytest.raises(sass121.SassError):
        sass121.decode(word)


def test_unknown_target():
    with pytest.raises(sass121.SassError, match="sm_75"):
        sass121.encode("NOP", arch="sm_75")
