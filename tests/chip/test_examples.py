import re

import pytest

from sass121.asm import assemble
from sass121.chip.examples import EXAMPLES, check_example, example_path
from sass121.toolkit.compilers import compile_cuda
from sass121.toolkit.programs import run_program

VECADD = """
extern "C" __global__ void vecadd(const float* a, const float* b, float* c, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}
"""


@pytest.mark.parametrize("arch", ["sm_121", "sm_90"])
@pytest.mark.parametrize("name", EXAMPLES)
def test_on_the_emulator(name, arch):
    assert check_example(name, "cpu", arch).wrong == 0


@pytest.mark.gpu
@pytest.mark.parametrize("name", EXAMPLES)
def test_on_the_gpu(name):
    assert check_example(name, "gpu").wrong == 0


def test_vecadd_is_short_and_has_no_prefix_or_physical_register():
    source = example_path("vecadd").read_text()
    assert len(source.splitlines()) < 20
    assert not re.search(r"\[B[-\d]|\bU?[RP]\d", source)


@pytest.mark.parametrize("arch", ["sm_121", "sm_90"])
def test_vecadd_has_the_attributes_that_ptxas_gives_it(arch, tmp_path):
    def attributes(cubin):
        (tmp_path / "vecadd.cubin").write_bytes(cubin)
        dump = run_program("cuobjdump", "-elf", tmp_path / "vecadd.cubin")
        records = re.findall(r"Attribute:\t(.*)\n\tFormat:\t(.*)\n((?:\t[^<].*\n)*)", dump)
        # A record names its symbol by number, and the symbol tables differ.
        plain = [
            (*record[:2], re.sub(r"\(0x\w+\)|^\tValue:\t0x. (?=0x1c)", "", record[2]))
            for record in records
        ]
        return re.search(r"ABI=.*", dump)[0], sorted(plain)

    ours = attributes(assemble(example_path("vecadd").read_text(), arch))
    assert len(ours[1]) > 15
    assert ours == attributes(compile_cuda(VECADD, arch))
