"""Cubins from nothing, beside ptxas's for the same kernels."""

import re
from io import BytesIO

import pytest
from elftools.elf.elffile import ELFFile

from sass121 import SassError, assemble, disassemble
from sass121.cubin import read_cubin
from sass121.files import data_path, read_text
from sass121.isa.targets import TARGETS
from sass121.toolkit.compilers import compile_cuda, compile_ptx
from tests.asm.samples import ARCHES, run_on

VECADD = """
extern "C" __global__ void vecadd(const float* a, const float* b, float* c, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}"""
RESOURCES = """
struct Triple { float x, y, z; };
extern "C" __global__ void __launch_bounds__(96) k(char c, Triple t, int* out, short s) {
    __shared__ int tile[100];
    volatile int stack[6];
    stack[c] = s;
    tile[threadIdx.x] = stack[s] + t.z;
    asm volatile("bar.sync 2;");
    *out = tile[c];
}"""


def attributes(cubin):
    """cuobjdump's words for every attribute, less the numbers of symbols."""
    dump = run_on("cuobjdump", cubin, "-elf")
    found = re.findall(r"Attribute:\t(.*)\n\tFormat:\t(.*)\n((?:\t(?:Value|\t).*\n)*)", dump)
    symbol = re.compile(r"\(0x\w+\)")
    return [
        (name, form, value.split()[-1] if name == "EIATTR_PARAM_CBANK" else symbol.sub("", value))
        for name, form, value in found
    ]


def sections(cubin):
    return {
        section.name: (section["sh_type"], section["sh_flags"], section["sh_size"])
        for section in ELFFile(BytesIO(cubin)).iter_sections()
        if section.name.startswith((".text", ".nv.")) and "merc" not in section.name
    }


def as_source(cubin, keep=""):
    """Its instructions and directives, less what the assembler works out or appends."""
    code = disassemble(cubin).partition(".arch")[2].partition(".origin")[0]
    code = code[: code.rindex("\n", 0, code.rindex(" BRA "))]
    return ".arch" + re.sub(
        r"(?m)^(\.registers|\.barriers).*", lambda m: m[0] * (m[1] == keep), code
    )


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("source", [VECADD, RESOURCES], ids=["vecadd", "resources"])
def test_the_same_code_gets_ptxas_attributes_and_sections(arch, source):
    theirs = compile_cuda(source, arch)
    ours = assemble(as_source(theirs))
    assert attributes(ours) == attributes(theirs) != []
    assert sections(ours) == sections(theirs)
    assert read_cubin(ours).kernel().code == read_cubin(theirs).kernel().code


@pytest.mark.parametrize("arch", [name for name, t in TARGETS.items() if t.latencies])
def test_each_target_gets_ptxas_flags(arch):
    ptx = f".version 9.0\n.target {arch}\n.address_size 64\n.visible .entry k() {{ ret; }}"
    theirs, ours = compile_ptx(ptx, arch), assemble(".kernel k\nNOP\nEXIT", arch)
    assert ours[:24] == theirs[:24] and ours[48:52] == theirs[48:52]
    assert attributes(ours) == attributes(theirs)


@pytest.mark.parametrize("arch", ARCHES)
def test_nvidia_reads_the_example(arch):
    ours = assemble(read_text(data_path("examples", "vecadd.sass")), arch)
    listing = run_on("nvdisasm", ours)
    exits = [f"{int(a, 16):#x}" for a in re.findall(r"/\*(\w+)\*/.*EXIT ;", listing)]
    highest = max(map(int, re.findall(r"\bR(\d+)", listing.partition(".text.vecadd:")[2])))
    of_the_code = ("EIATTR_EXIT_INSTR_OFFSETS", "EIATTR_REGCOUNT")
    for mine, theirs in zip(attributes(ours), attributes(compile_cuda(VECADD, arch)), strict=True):
        assert mine == theirs or mine[0] == theirs[0] in of_the_code
    values = {name: value.split() for name, _, value in attributes(ours)}
    assert values["EIATTR_EXIT_INSTR_OFFSETS"][1:] == exits
    assert int(values["EIATTR_REGCOUNT"][-1]) >= highest + 3


def test_several_kernels_keep_their_own_resources():
    cubin = assemble(".kernel a\n.shared 16\nEXIT\n.kernel b\n.param f64 x\nMOV R9, RZ\nEXIT")
    usage = run_on("cuobjdump", cubin, "-res-usage")
    assert re.search(r"Function a:\s+REG:4 STACK:0 SHARED:1040 LOCAL:0 CONSTANT\[0\]:896", usage)
    assert re.search(r"Function b:\s+REG:12 STACK:0 SHARED:0 LOCAL:0 CONSTANT\[0\]:904", usage)
    assert assemble(disassemble(cubin)) == cubin


def test_a_cubin_as_cupy_keeps_it_is_refused_with_the_remedy():
    with pytest.raises(SassError, match="CuPy drops a cubin's last byte"):
        read_cubin(compile_cuda(VECADD, "sm_121")[:-1])
