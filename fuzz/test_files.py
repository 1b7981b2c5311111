"""Damaged cubins and listings: nothing but SassError comes out, and what is listed comes back."""

import re
from contextlib import suppress
from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st

from sass121 import SassError, assemble, disassemble
from sass121.asm import build, load_input
from sass121.asm.summary import summarise
from sass121.cubin import read_cubin
from tests.asm import samples

NUMBERS = (0, 1, 2, 3, 4, 8, 9, 16, 0x40, 0x7F, 0xFF, 0xFFFF, 0x70000000, 2**32 - 1, 2**64 - 1)
PIECES = (*'`(),;:"\\=-#\0\u2212\ud800', "/*", "auto", ".end", ".mark x", "`(.L_end)", "I_00b0")
TOKEN = re.compile(r'"[^"]*"|[\w.$]+|\S')
randoms = st.randoms(use_true_random=True)


@cache
def cubins():
    return [samples.jumps("sm_121"), samples.calls("sm_90", "-lineinfo", "-rdc=true")]


@cache
def texts():
    plain = assemble("again: MOV R0, 0x1\n@P0 BRA again\nEXIT")
    source = ".kernel k\n.param ptr a, b\n.shared 64\n.max_threads 32, 2\nx: BAR.SYNC 0x1\nBRA x"
    return [*map(disassemble, cubins() * 2), samples.run_on("cuobjdump", plain, "-sass"), source]


def damaged_cubin(random):
    cubin = random.choice(cubins())
    data, extents = bytearray(cubin), [e for e in read_cubin(cubin).elf.extents() if e[1]]
    for _ in range(random.randint(1, 3)):
        start, size = random.choice(extents + extents[1:2] * 8)
        width = random.choice((1, 1, 2, 4, 8))
        at = (start + random.randrange(size)) // width * width
        value = random.choice((random.choice(NUMBERS), random.getrandbits(8), data[at] ^ 16))
        data[at : at + width] = (value % 256**width).to_bytes(width, "little")
    return bytes(data if random.random() < 0.95 else data[: random.randrange(len(data))])


def damaged_text(random):
    lines = random.choice(texts()).split("\n")
    for _ in range(random.choice((1, 1, 1, 2))):
        row, other = random.randrange(len(lines)), random.choice(lines)
        tokens = list(TOKEN.finditer(lines[row]))
        if not tokens or random.random() < 0.3:
            lines[row : row + random.randrange(3)] = random.choice(([], [other], [samples.NOP]))
            continue
        numbers = [token for token in tokens if token[0][0].isdigit()]
        token = random.choice(random.choice((tokens, numbers or tokens)))
        choices = ([hex(n) for n in NUMBERS], PIECES, TOKEN.findall(other) or [""])
        new = random.choice(choices[0] if token[0][0].isdigit() else random.choice(choices))
        lines[row] = lines[row][: token.start()] + new + lines[row][token.end() :]
    return "\n".join(lines)


def try_cubin(data):
    with suppress(SassError):
        for image in load_input(data).images:
            for function in image.functions:
                summarise(function, image)
    try:
        listing = disassemble(data)
    except SassError:
        return
    assert listing.isascii() and assemble(listing) == data
    with suppress(SassError):
        read_cubin(assemble(samples.nop_before_each(listing), check=False))


def try_text(text, fragment):
    try:
        cubin = build(text, fragment=fragment).cubin
    except SassError as error:
        assert str(error).encode()
    else:
        assert read_cubin(cubin).target


@settings(deadline=None)
@given(randoms)
def test_damaged_cubins(random):
    try_cubin(damaged_cubin(random))


@settings(deadline=None)
@given(randoms, st.booleans())
def test_damaged_listings(random, fragment):
    try_text(damaged_text(random), fragment)
