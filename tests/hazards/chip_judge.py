"""The chip as the judge of the scheduler and the checker, on the corpus. Needs a Hopper GPU.

    python -m tests.hazards.chip_judge [RECORD.json]

The record lists the shortened stalls that changed the chip's results, for tests without a GPU.
"""

import hashlib
import json
import sys
from typing import NamedTuple

from sass121.bits import WORD_BYTES
from sass121.chip import open_device
from sass121.codec import get_codec
from sass121.cubin import read_cubin
from sass121.files import write_atomically
from sass121.hazards import Code, check, reschedule
from sass121.isa.control import CONTROL_MASK, REUSE_MASK, Control
from tests.kernels.corpus import Harness, compile_corpus

RECORD_VERSION = 1
BUILDS = ((), ("-Xptxas=-O1",), ("-Xptxas=-O0",), ("-G",))
WINDOW = 40  # cycles: longer than any fixed latency


def rescheduled(cubin, thrown_away=CONTROL_MASK | REUSE_MASK):
    words = {}
    for function in cubin.functions:
        code = Code.of(function, cubin.target)
        words[function.name] = reschedule(
            code._replace(words=[w & ~thrown_away for w in code.words])
        )
    return cubin.with_words(words)


def differing_after_rescheduling(harness, options, keep_reuse=False):
    cubin = read_cubin(compile_corpus("sm_90a", options))
    names = [kernel.name for kernel in cubin.kernels]
    edited = rescheduled(cubin, 0) if keep_reuse else rescheduled(cubin)
    return harness.differing(cubin.data, edited, names), len(names)


class Use(NamedTuple):
    reads: set
    writes: set
    steering: set  # the registers read that decide an address, directly or later on
    stall: int
    is_plain: bool  # it sets no scoreboard


def cells(registers):
    return {(r.file, r.number + n) for r in registers if not r.is_constant for n in range(r.span)}


def uses_of(code):
    """Of a kernel that runs straight to its EXIT and only loads, computes and stores; else none."""
    codec = get_codec(code.arch)
    instructions = [codec.decode(word) for word in code.words]
    mnemonics = [instruction.mnemonic for instruction in instructions]
    end = mnemonics.index("EXIT")
    steered = {"BRA", "BRX", "BSSY", "CALL", "BAR", "WARPSYNC", "SYNCS", "HGMMA", "MEMBAR", "STL"}
    if mnemonics.count("EXIT") > 1 or steered.intersection(mnemonics[:end]):
        return []
    uses, steering = [], set()
    for instruction in reversed(instructions[:end]):
        reads = cells(r for r in instruction.registers if r.is_read)
        writes = cells(r for r in instruction.registers if r.is_written)
        addresses = [op for op in instruction.operands if op.kind in ("address", "constant")]
        own = cells(r for operand in addresses for r in operand.registers)
        own |= reads if writes & steering else cells(instruction.guard.registers if own else ())
        steering = (steering if instruction.guard.is_shown else steering - writes) | own
        control = instruction.control
        is_plain = control.read_scoreboard is None and control.write_scoreboard is None
        uses.append(Use(reads, writes, own | (writes if own else set()), control.stall, is_plain))
    return uses[::-1]


def within_window(uses):
    cycles = 0
    for use in uses:
        yield use
        cycles += use.stall
        if cycles > WINDOW:
            return


def harmless_cuts(code):
    """Shorter stalls that can spoil data, and never an address."""
    uses = uses_of(code)
    for index, use in enumerate(uses):
        before = [use, *within_window(uses[:index][::-1])]
        written = set().union(*(earlier.writes for earlier in before))
        steering = set().union(*(earlier.steering for earlier in before))
        is_harmless = not any(
            later.steering & written or later.writes & steering
            for later in within_window(uses[index + 1 :])
        )
        if is_harmless and use.is_plain:
            for stall in sorted({1, use.stall // 2, use.stall - 1} & set(range(1, use.stall))):
                yield index, stall


def with_stall(code, index, stall):
    words = list(code.words)
    control = Control.from_word(words[index])
    words[index] = control._replace(stall=stall, yields=stall > 11).apply(words[index])
    return code._replace(words=words)


def is_flagged(code):
    return any(finding.is_error for finding in check(code))


def digest(function):
    return hashlib.sha256(function.code).hexdigest()[:16]


def judge_cuts(device, step=1):
    """For each kernel, the cuts that changed its output; and a count of all by their outcome."""
    harness = Harness(device, cases=2)
    cubin = read_cubin(compile_corpus())
    original = device.load(cubin.data)
    changed, outcomes = {}, {}
    for kernel in cubin.kernels:
        code = Code.of(kernel, cubin.target)
        cuts = list(harmless_cuts(code))[::step]
        expected = harness.outputs(original, kernel.name) if cuts else None
        for index, stall in cuts:
            cut = with_stall(code, index, stall)
            module = device.load(cubin.with_words({kernel.name: cut.words}))
            differs = harness.outputs(module, kernel.name) != expected
            outcome = (
                f"{'changed' if differs else 'same'}, {'flagged' if is_flagged(cut) else 'passed'}"
            )
            outcomes[outcome] = outcomes.get(outcome, 0) + 1
            if differs:
                entry = changed.setdefault(kernel.name, {"code": digest(kernel), "cuts": ""})
                entry["cuts"] = f"{entry['cuts']} {index * WORD_BYTES:x}={stall}".lstrip()
    return changed, outcomes


def main():
    device = open_device()
    for options in BUILDS:
        differing, count = differing_after_rescheduling(Harness(device), options)
        print(
            f"rescheduled {' '.join(options)}: {count - len(differing)} of {count} same", *differing
        )
    changed, outcomes = judge_cuts(device)
    print("shortened stalls:", outcomes)
    if sys.argv[1:]:
        record = {
            "version": RECORD_VERSION,
            "device": device.name,
            "outcomes": outcomes,
            "changed": changed,
        }
        write_atomically(sys.argv[1], json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
