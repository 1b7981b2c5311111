"""Random PTX kernels, made of the golden probes' statements. They are compiled and never run.

Each kernel draws on a few statements only, so that the same units meet again and again. Inputs die
at once and results are used late, which makes ptxas reuse registers that are still in flight.
"""

from functools import cache
from pathlib import Path
from random import Random

from sass121.golden.probes import WIDTHS, probe_lines, statements_of, with_registers

PROBES = Path(__file__).parents[1] / "golden" / "probes"
STEPS = 24
START = """.visible .entry random{}(.param .u64 data, .param .align 16 .b8 uniform[256]) {{
.reg .b32 %t<4>, %thread, %sum<4>; .reg .b64 %w<4>, %data; .reg .pred %p<4>, %go; .reg .b8 %byte;
mov.u32 %thread, %tid.x; ld.param.u64 %data, [data]; mad.wide.u32 %data, %thread, 16, %data;
ld.global.v4.b32 {{%sum0, %sum1, %sum2, %sum3}}, [%data];"""
END = "st.global.v4.b32 [%data], {%sum0, %sum1, %sum2, %sum3}; }"


@cache
def probes(arch: str) -> tuple[list[str], list[list[str]]]:
    """The declarations, and the statements of each line."""
    files = sorted(PROBES.glob("*.probe"))
    lines = [line for path in files for _, line in probe_lines(path.read_text(), arch)]
    declarations = [line for line in lines if line.startswith(".")]
    return declarations, [statements_of(line) for line in lines if line not in declarations]


def random_module(arch: str, random: Random, kernels: int) -> str:
    declarations, lines = probes(arch)
    parts = [f".version 9.0 .target {arch} .address_size 64", *declarations]
    for number in range(kernels):
        statements = [random.choice(line) for line in random.sample(lines, random.randint(1, 5))]
        parts += [START.format(number), *Body(random).write(statements), END]
    return "\n".join(parts)


class Body:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.lines: list[str] = []
        self.unused: list[str] = []  # what would fold each result into a sum
        self.count = 0

    def write(self, statements: list[str]) -> list[str]:
        open_blocks = []
        for step in range(STEPS):
            if self.random.random() < 0.1:
                open_blocks.append(self.open_block(f"block{step}"))
            text = with_registers(self.random.choice(statements), self.register)
            self.lines.append(f"{{ {text.rstrip('; ')}; }}")
            while self.unused and self.random.random() < 0.45:
                self.lines.append(self.unused.pop(self.random.randrange(len(self.unused))))
            if open_blocks and self.random.random() < 0.3:
                self.lines.append(open_blocks.pop())
        return [*self.lines, *reversed(open_blocks), *self.unused]

    def open_block(self, label: str) -> str:
        """Start a loop or a skipped stretch, and give the line that ends it."""
        branch = f"setp.lt.s32 %go, {self.sum()}, 9; @%go bra {label};"
        start, end = self.random.sample([branch, f"{label}:"], 2)
        self.lines.append(start)
        return end

    def sum(self) -> str:
        return f"%sum{self.random.randrange(4)}"

    def register(self, sign: str, letter: str) -> str:
        self.count += 1
        name, bits = f"%v{self.count}", WIDTHS[letter.lower()]
        self.lines.append(f".reg .b{bits} {name}; .reg .pred {name}p;")
        is_predicate = letter in "pP"
        if sign == "=":
            self.unused.append(self.fold(name, bits, is_predicate))
        else:
            self.lines.append(self.load(name, bits, letter.isupper()))
            self.lines += [f"setp.gt.s32 {name}p, {name}, 5;"] * is_predicate
        return f"{name}p" if is_predicate else name

    def load(self, name: str, bits: int, is_uniform: bool) -> str:
        offset = 16 * self.random.randrange(16)
        if is_uniform:
            return f"ld.param.b{bits} {name}, [uniform+{offset}];"
        if bits == 128 or self.random.random() < 0.1:
            return f"ld.global.b{bits} {name}, [%data+{offset}];"
        fresh = f"add.s32 %t3, {self.sum()}, {self.count};"
        source = {16: "cvt.u16.u32 {}, %t3;", 32: "mov.b32 {}, %t3;"}
        return fresh + source.get(bits, "mad.wide.u32 {}, %t3, 16, %data;").format(name)

    def fold(self, name: str, bits: int, is_predicate: bool) -> str:
        total = self.sum()
        if is_predicate:
            return f"@{name}p mad.lo.s32 {total}, {total}, 3, %thread;"
        if bits == 32:
            return f"xor.b32 {total}, {total}, {name};"
        if bits == 64:
            return f"mov.b64 {{%t2, %t3}}, {name}; mad.lo.s32 {total}, %t2, %t3, {total};"
        return f"st.global.b{bits} [%data+{16 * self.count}], {name};"
