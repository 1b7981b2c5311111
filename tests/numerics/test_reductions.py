import json
import math

import numpy as np
import pytest

from sass121 import SassError
from sass121.files import data_path
from sass121.numerics.reductions import build_kernels, check_reductions, reduce
from sass121.numerics.reductions.cases import make_cases
from sass121.numerics.reductions.kernels import SOURCE, code_hash
from sass121.numerics.reductions.order import reduce_in_order


def in_order(operation, values):
    return reduce_in_order(operation, np.float32([values]))[0]


def read_record():
    return json.loads(data_path("golden", "reductions.json").read_text())


def test_the_emulator_repeats_what_the_chip_gave():
    for result, recorded in zip(check_reductions("cpu", quick=True), read_record(), strict=True):
        assert result.mismatches == recorded["mismatches"] == []
        assert result.to_json()["digests"].items() <= recorded["digests"].items()


def test_the_record_is_of_this_code_on_a_chip():
    current = code_hash(build_kernels("sm_90"))
    assert {(run["backend"], run["code"]) for run in read_record()} == {("gpu", current)}


def test_an_array_longer_than_one_launch_keeps_the_order():
    values = np.random.default_rng(5).standard_normal((1 << 20) + 300, np.float32)
    assert reduce("sum", values, "cpu") == in_order("sum", values)


def test_the_order_is_the_documented_one():
    def documented(values):
        while len(values) > 1:
            tiles = [values[start : start + 256] for start in range(0, len(values), 256)]
            for v in tiles:
                for distance in (128, 64, 32, 16, 8, 4, 2, 1):
                    for i in range(min(distance, len(v) - distance)):
                        v[i] = v[i] + v[i + distance]
            values = [v[0] for v in tiles]
        return values[0]

    for length in (1, 3, 200, 700, 66_000):
        values = make_cases(length)["cancellation"]
        assert in_order("sum", values) == documented(list(values))


@pytest.mark.parametrize("length", [1, 2, 257, 5000])
@pytest.mark.parametrize("case", ["positive", "negative", "cancellation", "subnormals"])
def test_the_order_gives_the_true_values(case, length):
    values = make_cases(length)[case]
    allowed = math.ceil(math.log2(length)) * 2**-24 * math.fsum(abs(values))
    total = float(in_order("sum", values))
    assert abs(total - math.fsum(values)) <= allowed
    assert in_order("mean", values) == np.float32(total / length)
    assert (in_order("min", values), in_order("max", values)) == (values.min(), values.max())


@pytest.mark.parametrize(
    ("operation", "values", "expected"),
    [
        ("sum", [], "0.0"),
        ("sum", [-0.0, -0.0, -0.0], "-0.0"),
        ("sum", [-0.0, 0.0], "0.0"),
        ("sum", [1e8, 1, -1e8], "1.0"),
        ("sum", [1e8, -1e8, 1], "0.0"),
        ("sum", [np.inf, -np.inf], "nan"),
        ("min", [0.0, -0.0, 0.0], "-0.0"),
        ("max", [-0.0, 0.0, -0.0], "0.0"),
        ("min", [1, np.nan, -np.inf], "nan"),
        ("max", [np.inf, 1, np.nan], "nan"),
        ("mean", [1] * 41, "1.0"),
        ("mean", [[1, 2], [3, 4]], "2.5"),
    ],
)
def test_small_cases(operation, values, expected):
    assert str(reduce(operation, np.float32(values), "cpu")) == expected


@pytest.mark.parametrize(
    ("operation", "shipped", "changed", "case"),
    [
        ("sum", "16, 8, 4, 2, 1", "1, 2, 4, 8, 16", "cancellation"),
        ("mean", "16, 8, 4, 2, 1", "16, 8, 4, 1, 2", "cancellation"),
        ("sum", "v[k], v[k + half]", "v[k], v[2 * half - 1 - k]", "cancellation"),
        ("sum", "FADD a", "FADD.FTZ a", "subnormals"),
        ("sum", "? 0x80000000", "? 0", "negative zeros"),
        ("max", "FMNMX.NAN", "FMNMX", "a NaN"),
    ],
)
def test_a_changed_kernel_is_caught(cli, tmp_path, operation, shipped, changed, case):
    source = tmp_path / "changed.sass"
    source.write_text(SOURCE.read_text().replace(shipped, changed))
    result = cli("reduce", operation, "--source", source, "--backend", "cpu", "--quick", "--json")
    assert result.exit_code == 1
    assert case in {mismatch["case"] for mismatch in json.loads(result.stdout)[0]["mismatches"]}


def test_the_command_reduces_a_file(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(1000, dtype=np.float32))
    result = cli("reduce", "--input", tmp_path / "x.npy", "--backend", "cpu")
    assert result.exit_code == 0
    assert "on emulator" in result.stdout
    shown = [line.split()[:2] for line in result.stdout.splitlines()[1:]]
    assert shown == [["sum", "499500"], ["min", "0"], ["max", "999"], ["mean", "499.5"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("median", np.float32([1])), "unknown reduction 'median'"),
        (("sum", np.float64([1])), "these are float64"),
        (("min", np.float32([])), "an empty array has no min"),
        (("sum", np.float32([1]), "tpu"), "unknown backend 'tpu'"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(SassError, match=message):
        reduce(*arguments)


@pytest.mark.gpu
def test_the_chip_keeps_the_order():
    assert [result.mismatches for result in check_reductions("gpu")] == [[]] * 4
    values = make_cases(1000)["cancellation"].repeat(17_000)  # four passes
    assert reduce("sum", values, "gpu") == in_order("sum", values)
