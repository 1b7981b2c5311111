"""Whole commands for sm_121 beside those of another checkout, in one run.

    git worktree add ../first 6ff7421 && python bench/startup.py ../first

The cubins are the smallest, the middle and the largest of nvJPEG's. Each side assembles its own
listings. The ratios are of CPU times, and the least of several runs counts.
"""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from listings import Command, costs

from sass121.cubin import load
from sass121.files import read_bytes
from sass121.toolkit.libraries import find_library

HERE = Path(__file__).parent.parent


def commands(folder: Path, examples: Path, cubins: dict[str, Path]) -> dict[str, Command]:
    folder.mkdir()
    output = ("-o", folder / "out.cubin")
    found: dict[str, Command] = {
        "--version": ("--version",),
        "encode": ("encode", "FFMA R9, R0, R5, R4"),
        "decode": ("decode", "000fe200000000040000000500097223"),
        "asm vecadd.sass": ("asm", examples / "vecadd.sass", *output),
        "asm reduce.sass": ("asm", examples / "reduce.sass", *output),
    }
    for size, cubin in cubins.items():
        listing = folder / f"{size}.sass"
        found[f"disasm, {size}"] = ("disasm", cubin, "-o", listing)
        found[f"asm, {size}"] = ("asm", listing, *output)
    return found


def write_cubins(folder: Path) -> dict[str, Path]:
    images = load(read_bytes(find_library("nvjpeg")), "nvjpeg", "sm_121")
    cubins = sorted((i.cubin.data for i in images if i.cubin and i.cubin.kernels), key=len)
    chosen = {"smallest": cubins[0], "middle": cubins[len(cubins) // 2], "largest": cubins[-1]}
    for size, data in chosen.items():
        (folder / size).write_bytes(data)
    return {size: folder / size for size in chosen}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--runs", type=int, default=15)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with TemporaryDirectory() as name:
        folder = Path(name)
        # An installed package has its bytecode, which a checkout may lack.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=name)
        cubins, examples = write_cubins(folder), arguments.other.resolve() / "examples"
        sides = {
            checkout: commands(folder / side, examples, cubins)
            for side, checkout in (("other", arguments.other), ("here", HERE))
        }
        for job in sides[HERE]:
            both = (
                ("env", "-C", checkout, sys.executable, "-m", "sass121", *jobs[job])
                for checkout, jobs in sides.items()
            )
            other, here = (cost.processor_seconds for cost in costs(*both, runs=arguments.runs))
            print(f"{job:18} {other:6.3f} s there, {here:6.3f} s here: {here / other:.2f}")


if __name__ == "__main__":
    main()
