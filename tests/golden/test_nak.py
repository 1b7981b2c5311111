import re

import pytest

from sass121.bits import WORD_BYTES
from sass121.codec import get_codec
from sass121.errors import InstructionError, SourceError
from sass121.golden import nak_records
from sass121.golden.nak import check_nak
from sass121.golden.nak_claims import field_claims, opcode_claims
from sass121.golden.nak_records import load_records, load_rulings
from sass121.toolkit.nvdisasm import disassemble_words

# The operations that NAK's encoder dispatches on, at the recorded commit.
OPERATIONS = """
    FAdd FFma FMnMx FMul FSet FSetP FSwzAdd DAdd DFma DMul DSetP HAdd2 HFma2 HMul2 HSet2 HSetP2
    HMnMx2 MuFu BMsk BRev Flo IAbs IAdd3 IAdd3X IDp4 IMad IMad64 IMnMx ISetP Lea LeaX Lop3 PopC Shf
    F2F F2FP F2I I2F FRnd Mov Movm Prmt Sel Sgxt Shfl PLop3 R2UR Redux Tex Tld Tld4 Tmml Txd Txq
    SuLd SuSt SuAtom Ld Ldc Ldcg St Atom AL2P ALd ASt Ipa LdTram CCtl MemBar BClear BMov Break BSSy
    BSync Bra Exit WarpSync Bar CS2R Isberd Isbewr Kill Nop PixLd S2R Out OutFinal Vote Match Hmma
    Imma Ldsm Nanosleep
"""


def test_every_operation_of_nak_has_a_record():
    recorded = {record.operation for record in load_records()[1]}
    assert recorded == {"Instr", *(f"Op{name}" for name in OPERATIONS.split())}


def test_nvdisasm_differs_from_nak_exactly_where_and_as_the_rulings_say():
    claims = {
        claim.word: any(field.kind == "target" for field in record.fields)
        for record in load_records()[1]
        for claim in (*opcode_claims(record), *field_claims(record))
    }
    readings = dict(zip(claims, disassemble_words(list(claims), "sm_120a"), strict=True))
    for index, (word, has_target) in enumerate(claims.items()):
        if has_target:
            head, target = readings[word].rsplit(" ", 1)
            readings[word] = f"{head} {int(target, 16) - index * WORD_BYTES:#x}"
    report = check_nak(readings.get)
    found = {each.claim.word: each.tables for each in report.disagreements}
    assert found == {word: ruling.nvdisasm for word, ruling in load_rulings().items()}


@pytest.fixture
def only_fadd(monkeypatch):
    source, records = load_records()
    chosen = [record for record in records if record.opcode in (0x221, 0x421)]
    monkeypatch.setattr("sass121.golden.nak.load_records", lambda: (source, chosen))


def swap_bits(word, a, b):
    return word ^ ((word >> a ^ word >> b) & 1) * (1 << a | 1 << b)


@pytest.mark.parametrize(
    ("spoil", "fields"),
    [
        (lambda word: word, set()),
        (lambda word: swap_bits(word, 78, 79), {"rnd_mode"}),
        (lambda word: swap_bits(word, 72, 73), {"src0.neg", "src0.abs"}),
        (lambda word: word & ~(1 << 23), {"dst"}),
        (lambda word: swap_bits(word, 40, 56), {"imm"}),
        (lambda word: word ^ 1, {"opcode"}),
    ],
)
def test_a_fault_in_the_tables_is_named_by_its_field(only_fadd, spoil, fields):
    def read(word):
        try:
            return get_codec("sm_120").decode(spoil(word)).text
        except InstructionError:
            return None

    report = check_nak(read)
    assert {found.claim.field for found in report.disagreements} == fields
    assert report.passed == (not fields)


def test_the_command_fails_on_an_unsettled_disagreement(cli, monkeypatch):
    source, records = load_records()
    wrong = [r._replace(spelling="FMUL") for r in records if r.opcode == 0x221]
    monkeypatch.setattr("sass121.golden.nak.load_records", lambda: (source, wrong))
    monkeypatch.setattr("sass121.golden.words.shipped_files", list)
    result = cli("golden", "check")
    assert result.exit_code == 1
    assert re.search(r"NAK says 0x221 is FMUL, but the tables read \w{32} as FADD", result.stderr)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format 2\n", "format 2 is not known"),
        ("op OpX X\n  221 a:nothing@3\n", "no enum is named"),
    ],
)
def test_a_damaged_record_is_refused(monkeypatch, text, message):
    monkeypatch.setattr(nak_records, "read_text", lambda _: text)
    with pytest.raises(SourceError, match=message):
        load_records()
