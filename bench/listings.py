"""`disasm`, `asm` and `encode` beside nvdisasm, as whole processes, and how they grow with size.

    python bench/listings.py [FILE]

FILE is a cubin, or a library from which the first cubin of 250,000 to 400,000 instructions is
taken. The default is cuBLAS (`pip install nvidia-cublas`). All runs on one core, and the ratios are
of CPU times.
"""

import argparse
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from sass121 import encode
from sass121.bits import pack_words
from sass121.cubin import Cubin, load
from sass121.cubin.writer import write_cubin
from sass121.files import read_bytes
from sass121.toolkit.libraries import find_library
from sass121.toolkit.programs import find_program

Command = tuple[str | Path, ...]
SIZES = range(250_000, 400_000)
SASS121 = (sys.executable, "-m", "sass121")
# A child's peak memory starts at its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
"""


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float

    def __str__(self) -> str:
        times = f"{self.seconds:6.2f} s ({self.processor_seconds:5.2f} s of CPU)"
        return f"{times} {self.megabytes:6.0f} MB"


def costs(*commands: Command, runs: int) -> list[Cost]:
    """The least of several runs, taken in turn so that a busy spell hits all alike."""

    def once(command: Command) -> Cost:
        output = subprocess.check_output([sys.executable, "-c", METER, *command])
        return Cost(*map(float, output.split()))

    rounds = [[once(command) for command in commands] for _ in range(runs)]
    return [
        min(column, key=lambda cost: cost.processor_seconds) for column in zip(*rounds, strict=True)
    ]


def instructions(cubin: Cubin) -> int:
    return sum(len(function.code) for function in cubin.functions) // 16


def pick(path: Path) -> Cubin:
    cubins = [image.cubin for image in load(read_bytes(path), str(path), "sm_120") if image.cubin]
    return next(c for c in cubins if len(cubins) == 1 or instructions(c) in SIZES)


def round_trip(data: bytes, folder: Path, *others: Command, runs: int) -> list[Cost]:
    cubin, listing, again = (folder / name for name in ("in.cubin", "in.sass", "out.cubin"))
    cubin.write_bytes(data)
    there, back = (
        (*SASS121, "disasm", cubin, "-o", listing),
        (*SASS121, "asm", listing, "-o", again),
    )
    found = costs(there, back, *others, runs=runs)
    if again.read_bytes() != data:
        raise SystemExit("the cubin did not come back")
    return found


def tenfold(cubin: Cubin) -> bytes:
    """No library has a cubin so large: ten copies of each kernel, under other names."""
    copies = [replace(k, name=f"{k.name}_{n}") for n in range(10) for k in cubin.kernels]
    return write_cubin(copies, cubin.target)


def report(name: str, found: Cost, theirs: Cost, goal: float) -> None:
    ratio = found.processor_seconds / theirs.processor_seconds
    print(f"{name:14} {found}  {ratio:.2f} of that time (goal {goal:.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--runs", type=int, default=6)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    cubin = pick(arguments.file or find_library("cublas"))
    nvdisasm = find_program("nvdisasm")
    with TemporaryDirectory() as name:
        folder = Path(name)
        # An installed package has its bytecode, which a checkout may lack.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=name)
        *ours, theirs = round_trip(
            cubin.data, folder, (nvdisasm, "-c", folder / "in.cubin"), runs=arguments.runs
        )
        print(f"{instructions(cubin):,} instructions for {cubin.target.name}")
        print(f"nvdisasm -c    {theirs}")
        report("disasm", ours[0], theirs, 1 / 3)
        report("asm", ours[1], theirs, 1 / 2)

        (folder / "nop.bin").write_bytes(pack_words([encode("NOP")]))
        least = (nvdisasm, "-b", "SM121", "-raw", "-ndf", folder / "nop.bin")
        start, one = costs(least, (*SASS121, "encode", "FFMA R9, R0, R5, R4"), runs=7)
        print(f"nvdisasm, NOP  {start}")
        report("encode", one, start, 1 / 2)

        large = round_trip(tenfold(cubin), folder, runs=1)
        for command, small, found in zip(("disasm", "asm"), ours, large, strict=True):
            time = found.processor_seconds / small.processor_seconds
            memory = found.megabytes / small.megabytes
            print(f"{command + ', x10':14} {found}  time x{time:.1f}, memory x{memory:.1f}")


if __name__ == "__main__":
    main()
