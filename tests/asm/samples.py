"""Compiled cubins with every kind of reference into code, and edits to make to their listings."""

import re
from functools import cache
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

from sass121.toolkit.compilers import compile_cuda, compile_ptx
from sass121.toolkit.programs import run_program

FOLDER = Path(__file__).parent
ARCHES = ("sm_121", "sm_90")
NOP = "    [B------:R-:W-:Y:S01] NOP ;"
INSTRUCTION = re.compile(r"^ *\[B.*$", re.MULTILINE)


@cache
def calls(arch, *options):
    return compile_cuda((FOLDER / "calls.cu").read_text(), arch, options)


@cache
def jumps(arch):
    return compile_ptx((FOLDER / "jumps.ptx").read_text(), arch)


def nop_before_each(listing, nop=NOP):
    """The instruction at a moves to 2 a + 16, and a label at a to 2 a."""
    return INSTRUCTION.sub(lambda line: f"{nop}\n{line[0]}", listing)


def nops_at_random(listing, random):
    def around(line):
        return "\n".join([NOP] * random.randrange(2) + [line[0]] + [NOP] * random.randrange(2))

    return INSTRUCTION.sub(around, listing)


def replace_once(text, pattern, replacement):
    edited, count = re.subn(pattern, replacement, text, count=1, flags=re.MULTILINE)
    assert count, pattern
    return edited


def run_on(program, cubin, *options):
    with TemporaryDirectory() as folder:
        Path(folder, "k.cubin").write_bytes(cubin)
        return run_program(program, *options, "k.cubin", cwd=folder)


def nvdisasm_without_nops(cubin, *options):
    """nvdisasm's code, with each address as the count of other instructions than NOP before it."""
    lines = []
    for section in run_on("nvdisasm", cubin, "-c", *options).split(".section")[1:]:
        code = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", section)
        counts = accumulate((text != "NOP" for _, text in code), initial=0)
        ordinals = {16 * index: count for index, count in enumerate(counts)}
        lines += _normalised(section, ordinals, _return_addresses(code))
    return lines


def _return_addresses(code):
    """The addresses from which only NOPs lead back to a CALL."""
    found, follows_call = set(), False
    for address, text in code:
        if follows_call:
            found.add(int(address, 16))
        follows_call = "CALL.REL" in text or (follows_call and text == "NOP")
    return found


def _normalised(section, ordinals, returns):
    """A MOV of a return address is a pair: it may equally be a constant that has to stay."""
    places = re.findall(r"^(\S+):$(?=(?s:.*?)/\*(\w+)\*/|)", section, re.MULTILINE)
    labels = {label: ordinals[int(at, 16)] if at else "end" for label, at in places}
    source = None
    for line in section.splitlines():
        source = line.strip() if "//##" in line else source
        found = re.match(r"\s*/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", line)
        if not found or found[2] == "NOP":
            continue
        text = re.sub(r"\.L_x_\d+", lambda label: f"<{labels.get(label[0])}>", found[2])
        if base := re.search(r"(BRXU? \w+) (-0x\w+)", text):
            text = text.replace(base[2], f"base {int(found[1], 16) + 16 + int(base[2], 16)}")
        load = re.fullmatch(r"((?:@\S+ )?MOV R\d+, )(0x\w+)", text)
        place = ordinals[int(load[2], 16)] if load and int(load[2], 16) in returns else None
        yield source, " ".join(text.split()), place and f"{load[1]}<{place}>"


def differences(before, after):
    assert len(before) == len(after)
    return [
        (old, new)
        for old, new in zip(before, after, strict=True)
        if old[0] != new[0] or (old[1] != new[1] and (old[2] is None or old[2] != new[2]))
    ]


def overwrite_free_registers(listing, random, count=3):
    """Above each line of a listing with `--live`, spoil some registers that it calls free."""
    writers = {"R": "MOV R{}, 0x7badbad0", "P": "ISETP.EQ.AND P{}, PT, RZ, RZ, PT"}
    writers["UR"] = "UMOV UR{}, 0x7badbad0"

    def spoil(line):
        runs = re.findall(r"\b(U?R|P)(\d+)(?:-(\d+))?", line[0].partition("; free ")[2])
        free = [(file, n) for file, a, b in runs for n in range(int(a), int(b or a) + 1) if n < 40]
        chosen = random.sample(free, min(count, len(free)))
        return "\n".join([*(writers[file].format(n) for file, n in chosen), line[0]])

    return INSTRUCTION.sub(spoil, listing)
