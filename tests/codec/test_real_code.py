"""nvJPEG, with nvdisasm as the judge."""

import pytest

from sass121.codec import get_codec
from sass121.cubin import read_cubin
from sass121.probe.corpus import distinct_words
from sass121.probe.differential import compare
from sass121.probe.life_ranges import life_ranges
from sass121.toolkit.libraries import extract_cubins, find_library

TARGETS = ["sm_121", "sm_120", "sm_90"]


@pytest.fixture(scope="module", params=TARGETS)
def library(request):
    cubins = extract_cubins(find_library("nvjpeg"), request.param)
    assert {read_cubin(cubin).target.name for cubin in cubins.values()} == {request.param}
    total, words = distinct_words(cubins.items(), request.param)
    assert total > 50_000
    return get_codec(request.param), words


def test_every_instruction_decodes_to_nvdisasms_text_and_encodes_back(library):
    codec, words = library
    comparison = compare(codec, words)
    assert comparison.findings == []
    assert comparison.identical == len(words)


def test_every_instruction_passes_the_checks(library):
    codec, words = library
    assert [codec.encode(codec.line(word)) for word in words] == words


def test_reads_and_writes_are_those_of_nvdisasms_life_ranges(library):
    codec, words = library
    kinds = {(i.mnemonic, i.modifiers): i for i in map(codec.decode, words) if i.registers}
    straight = [
        i for i in kinds.values() if "nowrite" not in i.form.traits or "noread" not in i.form.traits
    ]
    assert len(straight) > 100
    ranges = life_ranges([instruction.word for instruction in straight], codec.arch)
    for instruction, uses in zip(straight, ranges, strict=True):
        for role, theirs in (("is_read", uses.read), ("is_written", uses.written)):
            spans = [r for r in instruction.registers if r.file == "R" and getattr(r, role)]
            ours = {r.number + n for r in spans for n in range(r.span)}
            assert ours == theirs.get("R", set()), instruction
