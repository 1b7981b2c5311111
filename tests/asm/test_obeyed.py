"""An edit of a listing is obeyed or refused, and never ignored."""

import re

import pytest

from sass121 import SassError, assemble, disassemble
from sass121.asm import build
from sass121.cubin import read_cubin

SOURCE = """
.kernel k
.param b64 out
.shared 256
.local 16
.max_threads 64
BAR.SYNC 0x1
EXIT
"""
NUMBER = re.compile(r"(?<![\w.\"])(0x[0-9a-f]+|\d+)\b")


@pytest.fixture(scope="module")
def cubin():
    return assemble(SOURCE)


def is_ignored(listing, cubin):
    try:
        program = build(listing, check=False)
    except SassError:
        return False
    return program.cubin == cubin and not program.warnings


def directives(listing):
    lines = listing.split("\n")
    for number, line in enumerate(lines):
        if line.lstrip().startswith("."):
            yield "\n".join(lines[:number]), line.partition("//")[0], "\n".join(lines[number + 1 :])


def test_no_changed_number_is_ignored(cubin):
    ignored, tried = [], 0
    for before, line, after in directives(disassemble(cubin)):
        for number in NUMBER.finditer(line):
            if line[: number.start()].endswith(("digest=", "layout=")):
                continue  # they only record what was there
            for step in (1, -1):
                edit = (
                    f"{line[: number.start()]}{int(number[0], 0) + step:#x}{line[number.end() :]}"
                )
                tried += 1
                ignored += [edit] * is_ignored(f"{before}\n{edit}\n{after}", cubin)
    assert tried > 200 and ignored == []


def test_no_deleted_line_is_ignored(cubin):
    lines = [
        line
        for before, line, after in directives(disassemble(cubin))
        if is_ignored(f"{before}\n{after}", cubin)
    ]
    # The default target, and the counts that the code gives, are the same as these.
    assert lines == [".arch sm_121", ".registers 4", ".barriers 2"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".arch sm_121", ".arch sm_121a", "keeps its target"),
        (".kernel k", ".function k", "this is a .kernel"),
        (r"(?m)^ *\[B.*\n", "", "no instructions left"),
        (r"(\.kernel|\.origin|\.code) k", r"\1 other", "its symbol is named k"),
        ("EIATTR_MAX_THREADS auto", "EIATTR_MAX_THREADS 32, 1, 1", ".max_threads cannot change"),
        ("EIATTR_NUM_BARRIERS auto", "EIATTR_NUM_BARRIERS byte=1", ".barriers cannot be 2"),
        (r"\.elf .*", "", "needs the listing's .elf line"),
        (r"\.end", ".end 1", "at most 0"),
        (" end=", " size=16 end=", "a size or an end"),
    ],
)
def test_contradictions_are_refused(cubin, old, new, message):
    with pytest.raises(SassError, match=message):
        assemble(re.sub(old, new, disassemble(cubin)))


def test_a_deleted_directive_takes_its_resource_along(cubin):
    listing = re.sub(r"(?m)^\.(shared|local|max_threads|param) .*\n", "", disassemble(cubin))
    kernel = read_cubin(assemble(listing)).kernel()
    assert (kernel.shared_size, kernel.local_size, kernel.max_threads) == (0, 0, None)
    assert kernel.parameters == ()


def test_a_listing_without_the_digests_of_its_file_still_assembles(cubin):
    older, count = re.subn(r" digest=\w+ layout=\w+", "", disassemble(cubin))
    assert count == 1 and assemble(older) == cubin


def test_a_largest_block_can_become_a_required_one(cubin):
    edited = assemble(disassemble(cubin).replace(".max_threads", ".required_threads"))
    kernel = read_cubin(edited).kernel()
    assert (kernel.max_threads, kernel.required_threads) == (None, (64, 1, 1))


@pytest.mark.parametrize(
    "line", ["QMMA.16832.F32.E4M3.E4M3 R0, R4, R8, R0", "USETMAXREG.DEALLOC.CTAPOOL 0x18"]
)
def test_attributes_that_a_new_instruction_calls_for_are_named(line):
    cubin = assemble(SOURCE, "sm_121a")
    source = SOURCE.replace("EXIT", f"{line}\nEXIT")
    from_source = disassemble(assemble(source, "sm_121a", check=False))
    edited = build(re.sub(r"(?m)^.* EXIT ;", rf"{line}\n\g<0>", disassemble(cubin)), check=False)
    named = re.findall("`(.attribute .*)`", "\n".join(w.message for w in edited.warnings))
    assert named and all(each in from_source for each in named)
    assert not build(from_source.replace("0x1 ;", "0x0 ;"), check=False).warnings
