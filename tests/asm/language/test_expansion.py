import pytest

from sass121.asm import assemble
from sass121.asm.language import expand
from sass121.asm.language.expansion import Expansion
from sass121.errors import SourceError
from sass121.isa.targets import get_target
from sass121.syntax.source import split_lines


def plain(source, arch="sm_121", name="k.sass"):
    """The expansion alone, so that the instructions need not exist."""
    expansion = Expansion(get_target(arch))
    expansion.run(split_lines(source, name))
    assert not expansion.errors
    statements = [statement for kernel in expansion.kernels for statement in kernel.statements]
    return [" ".join(statement.line({}).text.split()) for statement in statements]


def refusals(source, name="k.sass"):
    with pytest.raises(SourceError) as caught:
        assemble(source, name=name)
    return [(d.line, d.column, d.message) for d in caught.value.diagnostics]


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("1 + 2 * 3", "7"),
        ("(1 + 2) * 3", "9"),
        ("1 << 2 + 1", "8"),
        ("8 - 2 - 1", "5"),
        ("6 & 3 | 8 ^ 1", "11"),
        ("2 < 3 == 1", "1"),
        ("0 && 1 / 0", "0"),
        ("2 || 1 / 0", "1"),
        ("0 ? 1 : 0 ? 2 : 3", "3"),
        ("8 / 4", "2"),
        ("1 / 4", "0.25"),
        ("0xf0 & 0xcc", "0xc0"),
        ("0b101", "0x5"),
        ("-0x10 + 1", "-0xf"),
        ("0x1.8p-3", "0.1875"),
        ("-0.0", "-0.0"),
        ("f32_bits(1.5)", "0x3fc00000"),
        ("f32_bits(1)", "0x3f800000"),
        ("f16_bits(-2)", "0xc000"),
        ("f64_bits(1) >> 32", "0x3ff00000"),
        ("f32_from_bits(0x40400000)", "3.0"),
        ("log2(1024) + floor(7 / 2) + max(1, 2, 3)", "16"),
        ("range(4, 20, 4)[2]", "12"),
        ('arch == "sm_121"', "1"),
    ],
)
def test_expressions(expression, text):
    assert plain(f".const value = {expression}\nMOV R0, value") == [f"MOV R0, {text}"]


@pytest.mark.parametrize(
    ("operand", "text"),
    [
        ("-|x|.reuse", "-|R4|.reuse"),
        ("-negated", "R4"),
        ("|negated|", "|R4|"),
        ("x.H0_H0", "R4.H0_H0"),
        ("[4 + x.X4 + UR5 + 2 * 8]", "[R4.X4+UR5+0x14]"),
        ("[x - 4]", "[R4+-0x4]"),
        ("c[3][x + 8]", "c[0x3][R4+0x8]"),
        ("c", "c[0x0][0x388]"),
        ("c.hi", "c[0x0][0x38c]"),
        ("c[0x0][0x10]", "c[0x0][0x10]"),
        ("2 * 8", "16"),
        ("x `(somewhere)", "R4 `(somewhere)"),
    ],
)
def test_operands(operand, text):
    header = ".param u8 flag\n.param ptr c\n.const x = R4\n.const negated = -x\n"
    assert plain(f"{header}OP R0, {operand}")[-1] == f"OP R0, {text}"


def test_plain_source_passes_untouched():
    source = """.kernel k
        .param u32 X
        .L_x_0: [B------:R-:W0:-:S01] @!P0 LDG.E R0, desc[UR4][R2.64+-0x10] ;
        FSEL R0, R1, -QNAN(0x123), P0 {64:8=0x3,90=0x1}
        FMUL R0, R1, 1.5e-05
        IADD3.X R0, R1, ~R2, RZ, P0, !PT
        BRX R4 -0x10
        .raw 0x000fc000000000000000000000007918"""
    lines = split_lines(source, "k.sass")
    assert expand(lines, get_target("sm_90")) == lines


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("LDC R0, n", "LDC R0, c[0x0][0x380]"),
        ("LDC R0, block_dim_x", "LDC R0, c[0x0][0x360]"),
        ("MOV R0, 5 -2", "MOV R0, 3"),
        ("MOV R0, (1)", "MOV R0, 1"),
        ("MOV R${1}, RZ", "MOV R1, RZ"),
        ("reconverge B0", "BSYNC.RECONVERGENT B0"),
        (".REPEAT 1\nEXIT\n.END", "EXIT"),
    ],
)
def test_one_use_of_the_language_is_found_in_a_long_plain_source(line, expected):
    lines = split_lines(".param u32 n\n" + "NOP\n" * 1001 + line, "k.sass")
    assert expand(lines, get_target("sm_121"))[-1].text.strip() == expected
    assert Expansion(get_target("sm_121")).is_needless(lines[:1000])


def test_loops_conditions_and_pasting():
    source = """
        .for n in 1, range(2, 4)
            .if n == 1
                ONE
            .elif n == 2
                .repeat n
                    TWO
                .end
            .else
                .for function in EX2, LG2
                    MUFU.${function} R${n}, R${n + 1}
                .end
            .end
        .end"""
    assert plain(source) == ["ONE", "TWO", "TWO", "MUFU.EX2 R3, R4", "MUFU.LG2 R3, R4"]


def test_macro_arguments_keep_the_callers_meaning():
    source = """
        .const t = 1
        .macro outer value, target
            .const t = 2
            done: MOV R0, value * t
            BRA target
            BRA done
        .end
        outer t + 2, done
        outer t, done
        done: EXIT"""
    assert plain(source) == [
        *("done$1: MOV R0, 6", "BRA done", "BRA `(done$1)"),
        *("done$2: MOV R0, 2", "BRA done", "BRA `(done$2)"),
        "done: EXIT",
    ]


def test_a_kernel_inherits_new_macros_and_constants_only():
    source = """
        .const size = 1
        .kernel first
        .const size = 2
        .const extra = 3
        .macro finish
            EXIT
        .end
        .kernel second
        MOV R0, size + extra
        finish"""
    assert plain(source)[-2:] == ["MOV R0, 4", "EXIT"]


def test_kernels_can_be_made_in_a_loop():
    source = ".for n in 1, 2\n.kernel k${n}\n.param u32 p\n.shared n * 64\nLDC R0, p\n.end"
    assert plain(source, "sm_90")[4:] == [
        *(".kernel k2", ".param u32 p", ".shared 128", "LDC R0, c[0x0][0x210]")
    ]


@pytest.mark.parametrize(
    ("arch", "expected"),
    [
        ("sm_121", ["LDCU UR4, c[0x0][0x374]", "BSSY.RECONVERGENT B0, `(end)"]),
        ("sm_90", ["ULDC UR4, c[0x0][0x10]", "BSSY B0, `(end)"]),
    ],
)
def test_the_prelude_spells_what_ptxas_does(arch, expected):
    assert plain("load_uniform UR4, grid_dim_y\ndiverge B0, end", arch) == expected


def test_includes_are_relative_to_their_file_and_may_repeat(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/outer.inc").write_text('.include "inner.inc"\n.include "inner.inc"\ntop: NOP')
    (tmp_path / "lib/inner.inc").write_text(".const seven = 7\n.macro nothing\n.end")
    source = '.repeat 2\n.include "lib/outer.inc"\nMOV R0, seven\n.end'
    assert plain(source, name=str(tmp_path / "k.sass")) == [
        *("top$1: NOP", "MOV R0, 7", "top$2: NOP", "MOV R0, 7")
    ]


def test_a_file_that_includes_itself_is_refused(tmp_path):
    (tmp_path / "loop.inc").write_text('.include "loop.inc"')
    found = refusals('.include "loop.inc"', str(tmp_path / "k.sass"))
    assert found == [(1, 10, "loop.inc includes itself")]


@pytest.mark.parametrize(
    ("source", "line", "column", "message"),
    [
        (".const a = 1 +", 1, 15, "something is missing"),
        (".const a = 1 ) 2", 1, 14, "unexpected ')'"),
        (".const a = 1\n.const a = 2", 2, 8, "already defined at k.sass:1"),
        (".const R1 = 2", 1, 8, "part of the instruction syntax"),
        ("MOV R0, 4 * tpyo", 1, 9, "tpyo is not a defined constant"),
        ("MOV R0, 1 / 0", 1, 9, "1 / 0 has no value"),
        ("MOV R0, 1.5 << 2", 1, 9, "has no value"),
        ("MOV R0, f32_bits(1e39)", 1, 9, "out of range"),
        ("MOV R0, 1 << 32", 1, 9, ""),
        (".const a = sqr(2)", 1, 12, "the nearest is sqrt"),
        (".reg a[2]\nMOV a[2], RZ", 2, 5, "index 2 is outside 0 to 1"),
        (".reg a[2]\nMOV a, RZ", 2, 5, "choose one with [index]"),
        (".reg a\nMOV a.hi, RZ", 2, 5, "has no halves"),
        (".reg a\nMOV a, a + 1", 2, 8, "only an address can add to it"),
        (".kernel a\n.reg x\nMOV x, 1\nEXIT\n.kernel b\nMOV x, 1", 6, 5, "x is not declared"),
        (".reg.48 a", 1, 1, "a multiple of 32"),
        (".repeat 2\nNOP", 1, 1, "has no .end"),
        (".end", 1, 1, "closes no block"),
        (".if 1\n.else\n.else\n.end", 3, 1, "must follow an .if"),
        (".if tpyo\n.end", 1, 5, "tpyo is not a defined constant"),
        ('.if tpyo == "sm_90"\n.end', 1, 5, "tpyo is not a defined constant"),
        (".repeat -1\n.end", 1, 9, "cannot repeat -1 times"),
        ('.error "not for this target"', 1, 1, "not for this target"),
        ('.include "absent.inc"', 1, 10, "no such file"),
        ("global_index", 1, 1, "takes 1 argument (result), not 0"),
        ("globl_index R0", 1, 1, "global_index"),
        ("@P0 global_index R0", 1, 1, "takes no guard or prefix"),
        (".reg long_name\nFADD long_name, RZ, tpyo", 2, 21, "tpyo is not declared"),
        (".reg.64 pair\nLDG.E R0, global[pari]", 2, 18, "did you mean pair?"),
        (".reg x\nMOV x, RZ\nBRA nowhere", 3, 5, "label nowhere is not defined"),
    ],
)
def test_refusals_point_at_their_cause(source, line, column, message):
    (found,) = refusals(f"{source}\nEXIT")
    assert found[:2] == (line, column)
    assert message in found[2]


def test_one_run_reports_every_error_once():
    source = ".reg x\n.repeat 9\nMOV x, 1 / 0\n.end\nFMOO x, x\n.shared -1\nEXIT"
    assert [line for line, _, _ in refusals(source)] == [3, 5, 6]


def test_an_error_in_a_macro_names_the_call():
    found = refusals(".macro halve n\n  MOV R0, 1 / n\n.end\nhalve 0\nEXIT")
    assert found == [(2, 11, "1 / 0 has no value"), (4, 1, "in the macro called here")]


@pytest.mark.parametrize(
    "source",
    [
        ".repeat 1000000000\nNOP\n.end",
        ".repeat 1000000000\n.end",
        ".repeat 1000\n.repeat 1000\n.repeat 1000\nNOP\n.end\n.end\n.end",
        ".for k in range(1 << 40)\n.end",
        ".macro again\nagain\nagain\n.end\nagain",
        ".scope\n" * 100 + ".end\n" * 100,
        ".const a = 1 << 1000000000000",
        ".const a = " + "-" * 1000 + "1",
        ".const a0 = R0\n" + "".join(f".const a{n + 1} = a{n} + a{n}\n" for n in range(60)),
    ],
    ids=range(9),
)
def test_limits(source):
    assert "limit of" in refusals(source)[0][2]


def test_negative_zero_keeps_its_sign_through_a_macro():
    macro = ".macro add z\nFADD R0, R1, z\nFADD R0, R1, -z\n.end\n"
    assert plain(f"{macro}add -0") == ["FADD R0, R1, -0", "FADD R0, R1, 0"]
