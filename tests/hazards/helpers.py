"""Short listings as Code, and the vendor's code."""

from functools import cache

from sass121.bits import WORD_BYTES
from sass121.codec import get_codec
from sass121.cubin import read_cubin
from sass121.hazards import Code, check, schedule
from sass121.isa.control import Control
from sass121.toolkit.libraries import extract_cubins, find_library
from tests.kernels.corpus import compile_corpus

TARGETS = ("sm_121", "sm_90")


def control_of(brief):
    """`W0 R1 B23 Y S5`: scoreboards, waits, yield and stall; the stall is 15 unless given."""
    parts = {part[0]: part[1:] for part in brief.split()}
    stall = int(parts.get("S", 15))
    return Control(
        sum(1 << int(digit) for digit in parts.get("B", "")),
        int(parts["R"]) if "R" in parts else None,
        int(parts["W"]) if "W" in parts else None,
        "Y" in parts or not 1 <= stall <= 11,
        stall,
    )


def parse(listing, arch="sm_90", **fields):
    """Lines are `[label:] [brief control |] instruction`. Also gives those that have a control."""
    rows = [line.strip() for line in listing.strip().splitlines()]
    labels = {row.partition(":")[0]: n * WORD_BYTES for n, row in enumerate(rows) if ":" in row}
    words, kept = [], []
    for index, row in enumerate(rows):
        brief, bar, text = row.rpartition(":")[2].rpartition(" | ")
        word = get_codec(arch).encode(text, index * WORD_BYTES, checked=False, symbols=labels)
        words.append(control_of(brief).apply(word) if bar else word)
        kept += [index] * bool(bar)
    return Code(words, arch, "test", **{"fragment": True, **fields}), kept


def findings(listing, arch="sm_90", latencies=None, **fields):
    return check(parse(listing, arch, **fields)[0], latencies)


def found(listing, arch="sm_90", **fields):
    """Each error as its kind, its register, the line at risk and the other line, from 0."""
    return [
        (f.kind, f.register, f.address // WORD_BYTES, f.cause and f.cause // WORD_BYTES)
        for f in findings(listing, arch, **fields)
        if f.is_error
    ]


def controls(listing, arch="sm_90"):
    """As scheduled, which must leave no finding."""
    code, kept = parse(listing, arch)
    words = schedule(code, kept)
    assert check(code._replace(words=words)) == []
    return [Control.from_word(word) for word in words]


def codes_of(data):
    cubin = read_cubin(data)
    return [Code.of(function, cubin.target) for function in cubin.functions]


@cache
def nvjpeg(arch):
    cubins = extract_cubins(find_library("nvjpeg"), arch)
    return [code for data in cubins.values() for code in codes_of(data)]


@cache
def corpus(arch):
    return codes_of(compile_corpus(f"{arch}a"))
