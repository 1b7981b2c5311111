import random
import re

import numpy as np
import pytest

from sass121.asm import assemble
from sass121.chip import run
from sass121.cubin import read_cubin
from sass121.errors import SourceError
from tests.asm.language.helpers import texts


def registers(source):
    """The registers of each instruction, in the order of its text."""
    return [re.findall(r"\b(?:U?[RP]|B)\d+\b", text) for text in texts(source)]


def test_names_share_a_register_once_one_is_dead():
    source = ".reg sum\nMOV sum, RZ\n.repeat 500\n.reg t\nMOV t, 1\nFADD sum, sum, t\n.end\nEXIT"
    assert read_cubin(assemble(source)).kernel().registers == 4


def test_a_value_lives_around_a_loop():
    (step,), _, _, (late,), *_ = registers(
        """.reg step, late
        MOV step, 1
        top: IADD3 R9, R9, step, RZ
        NOP
        MOV late, 2
        @P0 BRA top
        EXIT"""
    )
    assert step != late


def test_a_guarded_write_leaves_the_old_value_alive():
    (kept,), (between,), *_ = registers(
        ".reg kept, between\nMOV kept, 1\nMOV between, 2\n@P0 MOV kept, 3\nMOV R9, kept"
    )
    assert kept != between


def test_guarded_locals_do_not_pile_up_in_a_loop():
    body = ".repeat 20\n.pred p\n@P0 ISETP.NE.AND p, PT, R9, RZ, PT\n@p MOV R9, RZ\n.end"
    used = registers(f"top: NOP\n{body}\n@P0 BRA top\nEXIT")
    assert {r for line in used for r in line if r[0] == "P"} == {"P0", "P1"}


def test_a_value_lives_through_a_call():
    (kept,), _, _, _, (inner,), _ = registers(
        """.reg kept, inner
        MOV kept, 1
        CALL.REL.NOINC `(function)
        MOV R9, kept
        EXIT
        function: MOV inner, 2
        RET.REL.NODEC R20 0x0"""
    )
    assert kept != inner


def test_wide_names_are_aligned_and_avoid_all_of_a_physical_span():
    _, (single,), (quad, _) = registers(
        """.reg single
        .reg.128 quad
        LDS.64 R0, [RZ]
        MOV single, 0
        LDS.128 quad, [single]"""
    )
    assert (single, quad) == ("R2", "R4")


def test_the_predicates_behind_pr_are_physical():
    assert registers(".pred p\nVOTE.ANY p, PT\n@p R2P PR, R0, 0x3")[0] == ["P2"]


def test_the_address_of_a_store_rests_before_it_is_another_name():
    (first,), _, (second,) = registers(".reg a, b\nMOV a, 0\nSTS [a], RZ\nMOV b, 0")
    assert first != second


def test_with_a_prefix_no_register_is_shared():
    first, second = registers(".reg a, b\n[B------:R-:W-:-:S01] MOV a, 0\nMOV b, 0")
    assert first != second


def test_branches_do_not_share_uniform_registers():
    source = ".ureg a, b\n@P0 BRA other\nUMOV a, 1\nEXIT\nother: UMOV b, 2\nEXIT"
    assert [r for line in registers(source) for r in line] == ["P0", "UR4", "UR5"]


def test_the_descriptor_is_loaded_once_before_a_loop_at_the_entry():
    assert texts("top: LDG.E R0, global[R2 + 4]\nBRA top", "sm_90") == [
        "ULDC.64 UR4, c[0x0][0x208]",
        "LDG.E R0, desc[UR4][R2.64+0x4]",
        "BRA 0x10",
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (".reg a, b\nMOV a, b", r"2:8: error: b is read here, but no path"),
        (".reg.64 a\nMOV a.lo, 0\nSTS.64 [RZ], a", r"3:14: error: a\[1\] is read here"),
        (".reg a\nLDS.64 a, [RZ]", "2:8: error: LDS.64 uses 64 bits, but a is declared with 32"),
        (
            ".reg.64 a\nLDS.64 a, [RZ]\nSTS [RZ], a",
            "3:11: error: STS uses 32 bits, but 64 are named",
        ),
        (".reg.128 q\nLDS.64 q[1], [RZ]", "2:8: error: .*align"),
        (
            ".pred p[8]\n.for q in p\nVOTE.ANY q, PT\n.end\n.for q in p\n@q NOP\n.end",
            r"no register is free for p\[7\]: all of P0 to P6",
        ),
        (".registers 3\n.reg a, b\nMOV a, 1\nMOV b, 2\nSTS [a], b", "no register is free for b"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(SourceError, match=message):
        assemble(f"{source}\nEXIT")


class RandomProgram:
    """Source with guards, branches, loops and local names, and the same program on arrays."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0
        self.lines = []

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def block(self, known, depth):
        known = list(known)
        steps = [self.step(known, depth) for _ in range(self.random.randint(2, 5))]
        return lambda values, active: [step(values, active) for step in steps]

    def step(self, known, depth):
        kinds = [self.define, self.define, self.update, self.branch, self.loop]
        return self.random.choice(kinds if depth else kinds[:3])(known, depth)

    def multiply_add(self, known, target, guard=""):
        a, b = self.random.choices(known, k=2)
        factor = self.random.randrange(3, 1 << 20, 2)
        self.lines.append(f"{guard} IMAD {target}, {a}, {factor}, {b}")

        def step(values, active):
            values[target] = np.where(active, values[a] * factor + values[b], values.get(target, 0))

        return step

    def condition(self, known):
        name, (a, b) = self.name("p_"), self.random.choices(known, k=2)
        self.lines += [f".pred {name}", f"ISETP.LT.U32.AND {name}, PT, {a}, {b}, PT"]
        return name, lambda values: values[a] < values[b]

    def define(self, known, depth):
        name = self.name("v")
        self.lines.append(f".reg {name}")
        step = self.multiply_add(known, name)
        known.append(name)
        return step

    def update(self, known, depth):
        guard, holds = self.condition(known)
        step = self.multiply_add(known, self.random.choice(known), f"@{guard}")
        return lambda values, active: step(values, active & holds(values))

    def branch(self, known, depth):
        (guard, holds), label = self.condition(known), self.name("skip")
        self.lines += [f"@!{guard} BRA {label}", ".scope"]
        body = self.block(known, depth - 1)
        self.lines += [".end", f"{label}:"]
        return lambda values, active: body(values, active & holds(values))

    def loop(self, known, depth):
        self.lines += [".scope", ".reg turns", ".pred again", "MOV turns, 3", "top:"]
        body = self.block(known, depth - 1)
        self.lines += ["IADD3 turns, turns, -1, RZ", "ISETP.NE.AND again, PT, turns, RZ, PT"]
        self.lines += ["@again BRA top", ".end"]
        return lambda values, active: [body(values, active) for _ in range(3)]


@pytest.mark.parametrize("backend", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("seed", range(20))
def test_random_programs_compute_what_their_names_say(seed, backend):
    program = RandomProgram(seed)
    compute = program.block(["x", "y"], 3)
    source = [
        ".param ptr data\n.reg i, x, y\n.reg.64 p\nglobal_index i\nelement p, data, i, 8",
        "LDG.E x, global[p]\nLDG.E y, global[p + 4]",
        *program.lines,
        "STG.E global[p], x\nSTG.E global[p + 4], y\nEXIT",
    ]
    data = np.random.default_rng(seed).integers(0, 1 << 32, (64, 2), np.uint32)
    values = {"x": data[:, 0].copy(), "y": data[:, 1].copy()}
    compute(values, np.ones(64, bool))
    run("\n".join(source), data, block=64, backend=backend)
    assert data.T.tolist() == [values["x"].tolist(), values["y"].tolist()]
