import numpy as np
import pytest

from sass121.asm.language import KernelBuilder
from sass121.chip import run
from sass121.errors import SassError


@pytest.mark.parametrize("arch", ["sm_121", "sm_90"])
def test_a_generated_kernel_evaluates_a_polynomial(arch):
    coefficients = [2.0, -3.0, 0.5, 7.0]
    k = KernelBuilder("polynomial")
    i, x, y, address, negative, store = k.reg(), k.reg(), k.reg(), k.reg(64), k.pred(), k.label()
    k.emit("global_index", i)
    k.emit("element", address, k.param("ptr", "data"), i, 8)
    k.emit("LDG.E", x, k.memory[address])
    k.MOV(y, "RZ")
    for coefficient in coefficients:
        k.FFMA(y, y, -abs(x), coefficient)
    k.emit("FSETP.LT.AND", negative, "PT", x, "RZ", "PT")
    with k.when(~negative):
        k.BRA(store)
    k.FADD(y, y, y)
    k.place(store)
    k.emit("STG.E", k.memory[address + 4], y)
    k.EXIT()

    data = np.zeros((32, 2), np.float32)
    inputs = data[:, 0] = np.arange(-16, 16)
    run(k.assemble(arch), data, backend="cpu")
    assert (
        data[:, 1].tolist()
        == (np.polyval(coefficients, -abs(inputs)) * (1 + (inputs < 0))).tolist()
    )


def test_operands_are_spelled_as_in_source():
    k = KernelBuilder()
    quad = k.reg(128)
    k.emit("STS.64", [quad[0].X4, 16], quad.hi)
    assert k.source().splitlines()[-1] == "STS.64 [value_0[0].X4 + 16], value_0.hi"


def test_guards_do_not_nest():
    k = KernelBuilder()
    with k.when(k.pred()), pytest.raises(SassError, match="cannot nest"), k.when(k.pred()):
        k.NOP()
