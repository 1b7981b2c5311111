"""The chip's recorded digests tell the shipped MUFU model from one that differs by a bit."""

import json
from dataclasses import replace
from itertools import cycle

import pytest

from sass121.fp.fitted import TABLE_ROWS, shipped_model


def sweep_around_one(cli, name, *options):
    block = ("--range", "0x3f000000:0x40000000", "--parity-only", "--backend", "cpu")
    return cli("sweep", f"mufu.{name.lower()}", *block, "--json", *options)


@pytest.mark.parametrize(("name", "column"), list(zip(TABLE_ROWS, cycle(range(3)))))
def test_a_change_to_a_coefficients_lowest_bit_is_caught(cli, tmp_path, name, column):
    model = shipped_model()
    rows = [list(row) for row in model.mufu[name].rows]
    rows[20][column] ^= 1
    changed = replace(model.mufu[name], rows=tuple(map(tuple, rows)))
    theirs = model._replace(device="a copy", mufu={**model.mufu, name: changed})
    (tmp_path / "model.json").write_text(theirs.to_json())
    result = sweep_around_one(cli, name, "--model", tmp_path / "model.json")
    assert result.exit_code == 1
    assert "a copy" in json.loads(result.stdout)[0]["device"]
    assert sweep_around_one(cli, name).exit_code == 0
