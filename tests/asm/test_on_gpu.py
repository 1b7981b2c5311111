from random import Random

import numpy as np
import pytest

from sass121 import assemble, disassemble
from sass121.asm import build
from sass121.cubin import read_cubin
from sass121.cubin.occupancy import occupancy
from tests.asm import samples
from tests.kernels.corpus import Harness, compile_corpus

pytestmark = pytest.mark.gpu

EDITS = {
    "before each": samples.nop_before_each,
    "bare": lambda listing: samples.nop_before_each(listing, "NOP"),
    "at random": lambda listing: samples.nops_at_random(listing, Random(1)),
}


@pytest.mark.parametrize(
    ("edit", "options"),
    [*((edit, ()) for edit in EDITS), ("at random", ("-lineinfo",)), ("at random", ("-G",))],
)
def test_nops_change_no_output(device, edit, options):
    original = compile_corpus(device.arch + "a", options)
    edited = assemble(EDITS[edit](disassemble(original)), check=not options)
    names = [kernel.name for kernel in read_cubin(original).kernels]
    assert len(names) >= 30 and edited != original
    assert Harness(device).differing(original, edited, names) == []


def run(device, cubin, name, values, *arguments):
    buffer = device.upload(values)
    device.load(cubin).kernel(name).launch(1, len(values), buffer, *arguments)
    return buffer.read(values.dtype).tolist()


@pytest.mark.parametrize("choice", range(3))
def test_jump_tables_follow(device, choice):
    original, values = samples.jumps(device.arch), np.arange(64, dtype=np.uint32)
    edited = assemble(samples.nops_at_random(disassemble(original), Random(choice)))
    expected = run(device, original, "jumps", values, choice)
    assert run(device, edited, "jumps", values, choice) == expected != values.tolist()


def test_added_resources_are_granted(device):
    """A new parameter, shared memory, a barrier and a high register, in a kernel that had none."""
    listing = disassemble(samples.jumps(device.arch))
    listing = samples.replace_once(
        listing, r"^\.registers", ".param u32 extra\n.shared 256\n\\g<0>"
    )
    store = samples.replace_once(listing, r"^.*\] (STG.E .*), (R\d+) ;", "STORE \\1|\\2|")
    _, operands, value, _ = store.replace("STORE ", "|").split("|")
    offset = read_cubin(samples.jumps(device.arch)).kernel().parameters_offset + 12
    added = f"""
        [B012345:R-:W0:-:S04] S2R R60, SR_TID.X
        LDC R61, c[0x0][{offset:#x}]
        IADD3 R61, R61, R60, RZ
        SHF.L.U32 R60, R60, 0x2, RZ
        STS [R60+0x400], R61
        BAR.SYNC.DEFER_BLOCKING 0x3
        LOP3.LUT R60, R60, 0xfc, RZ, 0x3c, !PT
        LDS {value}, [R60+0x400]
        {operands}, {value}"""
    cubin = build(samples.replace_once(store, r"^STORE.*", added)).cubin
    result = run(device, cubin, "jumps", np.zeros(64, np.uint32), 0, 1000)
    assert result == [1063 - thread for thread in range(64)]


def test_occupancy_is_the_drivers(device):
    cubin = read_cubin(compile_corpus(device.arch + "a"))
    module = device.load(cubin.data)
    for kernel in cubin.kernels:
        for threads in (32, 96, 256):
            blocks = module.kernel(kernel.name).resident_blocks(threads)
            ours = occupancy(kernel, cubin.target, threads).blocks
            assert ours * device.limits.multiprocessors == blocks, (kernel.name, threads)
