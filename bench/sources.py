"""How the time to assemble a source grows with its size, and what bare labels and refusals cost.

    python bench/sources.py [--size N]

Each kind of source is assembled at N and at 10 N, in CPU time, the lesser of two runs. No two lines
of any run are alike, so that no cache hides the cost.
"""

import argparse
import gc
import subprocess
import sys
from collections.abc import Callable, Iterator
from itertools import count
from resource import RUSAGE_CHILDREN, getrusage
from time import process_time

from sass121 import assemble

Source = Callable[[range], Iterator[str]]
DOUBLING = {
    "with equal arguments": ".macro m n\n.if n\nm n - 1\nm n - 1\n.end\n.end\nm 30",
    "with other arguments": (
        ".macro m n, i\n.if n\nm n - 1, 2 * i\nm n - 1, 2 * i + 1\n.end\n.end\nm 30, 0"
    ),
    "with no end": ".macro m\nm\nm\n.end\nm",
}
_runs = count(1)


def instructions(numbers: range) -> Iterator[str]:
    yield from (f"IADD3 R{n % 200}, R{n % 190}, {n}, RZ" for n in numbers)


def constants(numbers: range) -> Iterator[str]:
    for n in numbers:
        yield f".const c{n} = {n}\n.scope\nMOV R0, c{n}\n.end"


def kernels(numbers: range) -> Iterator[str]:
    for n in numbers:
        yield f".kernel k{n}\n.const c{n} = {n}\n.macro m{n}\nMOV R0, c{n}\n.end\nm{n}\nEXIT"


def local_names(numbers: range) -> Iterator[str]:
    yield ".reg sum\nMOV sum, RZ"
    for n in numbers:
        yield f".scope\n.reg t{n}\nMOV t{n}, {n}\nIADD3 sum, sum, t{n}, RZ\n.end"


def backward_branches(numbers: range) -> Iterator[str]:
    """Each block leads to the one above it, and a name is live through all."""
    yield f".reg x\nMOV x, 1\nBRA `(L{numbers[-1]})\nL{numbers[0] - 1}: STS [RZ], x\nEXIT"
    yield from (f"L{n}: BRA `(L{n - 1})" for n in numbers)


def overlapping_loops(numbers: range) -> Iterator[str]:
    yield f".reg x\nMOV x, 1\nL{numbers[0] - 1}: STS [RZ], x"
    yield from (f"L{n}: MOV R0, {n}\n@P0 BRA `(L{n - 1})" for n in numbers)


def labels(spelling: str) -> Source:
    return lambda numbers: (f"L{n}:\n@P0 BRA {spelling.format(f'L{n}')}" for n in numbers)


def seconds(source: Source, size: int) -> float:
    return min(_once(source, size) for _ in range(2))


def _once(source: Source, size: int) -> float:
    start = next(_runs) * 1_000_000
    text = "\n".join([*source(range(start, start + size)), "EXIT"])
    gc.collect()
    before = process_time()
    assemble(text)
    return process_time() - before


def refusal_seconds(source: str) -> float:
    """Of the whole command, with Python's start."""
    before = sum(getrusage(RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "sass121", "asm", "-", "-o", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert result.returncode == 1 and "limit" in result.stderr, result.stderr
    return sum(getrusage(RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description="The assembler's time against a source's size.")
    parser.add_argument("--size", type=int, default=500, metavar="N")
    size = parser.parse_args().size
    kinds = (instructions, constants, kernels, local_names, backward_branches, overlapping_loops)
    for source in kinds:
        seconds(source, 20)  # the tables and parsers load
        small, large = seconds(source, size), seconds(source, 10 * size)
        print(f"{source.__name__:18} {small:6.2f} s {large:6.2f} s  {large / small:4.1f} times")
    bare, quoted = (seconds(labels(spelling), 4 * size) for spelling in ("{}", "`({})"))
    print(f"bare label / `(label): {bare / quoted:.2f}")
    for name, text in DOUBLING.items():
        print(f"a macro that doubles, {name}: refused in {refusal_seconds(text):.2f} s")


if __name__ == "__main__":
    main()
