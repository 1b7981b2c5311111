import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sass121.errors import SassError
from sass121.numerics.fit import Measurements, read_measurements
from sass121.numerics.fit.matrix_probes import FITTED_FORMS, batches
from sass121.numerics.fit.measurements import SHIPPED_MEASUREMENTS, compress, parse_measurements

SMALL = Measurements("chip", "sm_90", {"a": compress(np.arange(9, dtype=np.uint32))})


@given(st.lists(st.integers(0, 2**32 - 1), min_size=1))
def test_results_come_back_from_a_file(values):
    data = SMALL._replace(entries={"a": compress(np.array(values, np.uint32))}).to_bytes()
    assert parse_measurements(data, "file").results("a", len(values)).tolist() == values


def test_the_shipped_file_is_written_back_as_it_stands():
    assert read_measurements().to_bytes() == SHIPPED_MEASUREMENTS.read_bytes()


def test_no_damaged_byte_gives_other_results():
    whole = SMALL.to_bytes()
    refused = 0
    for at in range(len(whole)):
        for byte in (whole[at] ^ 1, 0xFF):
            try:
                damaged = parse_measurements(whole[:at] + bytes([byte]) + whole[at + 1 :], "file")
                assert damaged.results("a", 9).tolist() == list(range(9))
            except SassError:
                refused += 1
    assert refused > len(whole)


def test_an_unknown_version_is_refused():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        header = {"format": "sass121-measurements", "version": 3}
        archive.writestr("header.json", json.dumps(header))
    with pytest.raises(SassError, match="version 3, not 1 or 2"):
        parse_measurements(file.getvalue(), "file")


@pytest.mark.parametrize(("name", "count"), [("a", 8), ("a", 10), ("b", 9)])
def test_missing_results_are_refused(name, count):
    with pytest.raises(SassError, match=f"lack {name}|does not hold {count} results"):
        SMALL.results(name, count)


def operand_hashes(form, held_out):
    """One for each result, of the 33 values that it depends on."""
    weights = np.random.default_rng(0).integers(0, 2**64, 33, dtype=np.uint64) | 1
    parts = []
    for batch in batches([form], held_out):
        a, b, c, *_ = batch.tiles()
        parts.append(
            (a @ weights[:16])[:, :, None] + (b @ weights[16:32])[:, None] + c * weights[32]
        )
    return np.concatenate(parts)


def test_a_million_distinct_f16_and_bf16_sums_are_held_out_of_the_fit():
    unseen = [
        np.setdiff1d(operand_hashes(form, held_out=True), operand_hashes(form, held_out=False))
        for form in FITTED_FORMS["HMMA", "F32"]
    ]
    assert sum(map(len, unseen)) > 10**6
