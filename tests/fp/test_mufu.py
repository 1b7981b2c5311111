from functools import partial

import numpy as np
import pytest

from sass121.errors import SassError
from sass121.fp.mufu import FORMS, mufu, square
from sass121.fp.native import compile_lanes
from sass121.numerics.fit import read_measurements
from sass121.numerics.fit.measurements import samples_name
from sass121.numerics.fit.mufu_probes import samples


def bits(*values):
    return np.array(values, np.float32).view(np.uint32)


def test_every_form_that_nvdisasm_names_is_modelled():
    names = ["RCP", "RSQ", "SQRT", "EX2", "LG2", "SIN", "COS", "TANH"]
    expected = [name + suffix for name in names for suffix in ("", ".F16", ".BF16")]
    assert sorted(FORMS) == sorted([*expected, "RCP64H", "RSQ64H"])


@pytest.mark.parametrize("form", FORMS)
def test_arrays_and_compiled_code_give_the_chips_results(form):
    inputs = samples(form)
    chip = read_measurements().results(samples_name(form), len(inputs))
    np.testing.assert_array_equal(mufu(form, inputs), chip)
    np.testing.assert_array_equal(compile_lanes(partial(mufu, form))(inputs), chip)


@pytest.mark.parametrize(
    ("form", "inputs", "results"),
    [
        ("RCP", [4, -0.0, -np.inf, 1e-40], [0.25, -np.inf, -0.0, np.inf]),
        ("RSQ", [4, 0, np.inf], [0.5, np.inf, 0]),
        ("SQRT", [16, -0.0, np.inf], [4, -0.0, np.inf]),
        ("EX2", [3, -126, -127, 128, -np.inf], [8, 2.0**-126, 0, np.inf, 0]),
        ("LG2", [1, 0, np.inf], [0, -np.inf, np.inf]),
        ("SIN", [0, 0.25, -0.25], [0, 1, -1]),
        ("COS", [0, 0.5, 3], [1, -1, 1]),
        ("TANH", [-1e-40, 9, -np.inf], [-1e-40, 1, -1]),
    ],
)
def test_exact_values(form, inputs, results):
    np.testing.assert_array_equal(mufu(form, bits(*inputs)), bits(*results))


def test_a_half_form_ignores_the_high_half():
    assert mufu("EX2.F16", np.array([0xABCD4200], np.uint32)) == 0x4800  # 2^3


def test_the_squarer_adds_only_the_high_partial_products():
    x = np.arange(1 << 17, dtype=np.uint32)
    kept = sum(
        (x >> i & x >> j & 1) << i + j - 18 for i in range(17) for j in range(17) if i + j >= 18
    )
    np.testing.assert_array_equal(square(x), kept >> 1)


def test_an_unknown_form_is_refused_by_name():
    with pytest.raises(SassError, match=r"MUFU\.RCP64H\.F16 is not modelled"):
        mufu("RCP64H.F16", bits(1))
