"""The targets that have encodings alone."""

import pytest

import sass121
from sass121.cubin import read_cubin
from sass121.cubin.writer import write_cubin
from sass121.isa.targets import get_target
from sass121.toolkit.compilers import compile_cuda, compile_ptx

KERNEL = """.version 9.0
.target {}
.address_size 64
.entry k(.param .u64 p) {{
.reg .b64 %a; .reg .f32 %f; .reg .pred %p;
ld.param.u64 %a, [p];
again: ld.volatile.global.f32 %f, [%a]; add.rn.f32 %f, %f, 1.5; st.global.f32 [%a], %f;
setp.lt.f32 %p, %f, 9.0; @%p bra again; ret;
}}"""


@pytest.mark.parametrize("arch", ["sm_80", "sm_86", "sm_89", "sm_100a", "sm_103", "sm_110a"])
def test_a_cubin_comes_back_and_takes_an_edit_with_a_warning(cli, arch):
    cubin = compile_ptx(KERNEL.format(arch), arch)
    listing = sass121.disassemble(cubin)
    assert ".raw" not in listing and sass121.assemble(listing) == cubin
    edited = cli("asm", "-", "-o", "-", stdin=listing.replace(" 1.5", " 2.5"))
    assert edited.exit_code == 0 and "not checked" in edited.stderr
    assert " 2.5" in sass121.disassemble(edited.stdout_bytes)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["check"], "no timing model for sm_100"),
        (["schedule", "-o", "-"], "no timing model for sm_100"),
        (["run", "--backend", "cpu", "0"], "no emulator for sm_100"),
    ],
)
def test_nothing_is_borrowed_from_another_chip(cli, command, cause):
    result = cli(
        command[0], "-", *command[1:], stdin=compile_ptx(KERNEL.format("sm_100"), "sm_100")
    )
    assert result.exit_code == 1 and cause in result.stderr


@pytest.mark.parametrize("arch", ["sm_80", "sm_100"])
def test_shared_memory_and_registers_are_stated_as_ptxas_states_them(arch):
    body = ".shared .b32 s[512]; st.volatile.shared.u32 [s], 1; ret;"
    compiled = compile_ptx(f".version 9.0\n.target {arch}\n.entry k() {{ {body} }}", arch)
    (kernel,) = read_cubin(compiled).functions
    assert kernel.shared_size == 2048
    ours, theirs = (
        {s.name: (s.size, s.info >> 24) for s in read_cubin(data).elf.sections}
        for data in (write_cubin([kernel], get_target(arch)), compiled)
    )
    assert all(ours[name] == theirs[name] for name in (".text.k", ".nv.shared.k"))


@pytest.mark.parametrize("arch", ["sm_80", "sm_89"])
def test_shared_memory_starts_at_zero_before_hopper(arch):
    body = ".shared .b32 s[64]; st.volatile.shared.u32 [s], 0; ret;"
    compiled = compile_ptx(f".version 9.0\n.target {arch}\n.entry k() {{ {body} }}", arch)
    source = ".shared 256\n[B------:R-:W-:-:S05] STS [shared_base], RZ\n[B------:R-:W-:-:S05] EXIT"
    ours = read_cubin(sass121.assemble(source, arch, check=False)).functions[0].words[0]
    assert sass121.decode(ours, arch).text in sass121.disassemble(compiled)


def test_a_debug_build_keeps_the_register_count_in_its_sections_header():
    """Under -G that count leaves out the callee's."""
    source = """__device__ __noinline__ double f(double x) { return sin(x); }
    extern "C" __global__ void k(double *o) { o[0] = f(o[1]); }"""
    cubin = compile_cuda(source, "sm_80", ["-G"])
    counts = {s.name: s.info >> 24 for s in read_cubin(cubin).elf.sections}
    assert counts[".text.k"] < read_cubin(cubin).kernel("k").registers
    assert sass121.assemble(sass121.disassemble(cubin)) == cubin
