"""What ptxas makes of random kernels is right, so `check` must find no fault in it."""

from random import Random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from fuzz.kernels import random_module
from sass121 import assemble, disassemble
from sass121.hazards import check, schedule
from sass121.toolkit.compilers import compile_ptx
from tests.hazards.helpers import codes_of


@pytest.mark.parametrize("arch", ["sm_121a", "sm_90a"])
@settings(max_examples=settings().max_examples // 10, phases=[Phase.generate])
@given(seed=st.integers(0, 1 << 32))
def test_random_kernels_pass_the_check_and_come_back(arch, seed):
    cubin = compile_ptx(random_module(arch, Random(seed), kernels=10), arch)
    for code in codes_of(cubin):
        assert [finding for finding in check(code) if finding.is_error] == []
        assert check(code._replace(words=schedule(code))) == []
    assert assemble(disassemble(cubin)) == cubin
