"""Fitting made-up chips, whose parameters are known, shows that nothing of Hopper is assumed."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from sass121.errors import SassError
from sass121.fp.fitted import Rule, Table, shipped_model, use_model
from sass121.fp.mufu import mufu
from sass121.fp.native import compile_lanes
from sass121.numerics.fit import Measurements, read_measurements
from sass121.numerics.fit.kernels import EmulatedChip
from sass121.numerics.fit.matrix_probes import FITTED_FORMS, batches
from sass121.numerics.fit.matrix_rules import fit_rule
from sass121.numerics.fit.measurements import compress
from sass121.numerics.fit.mufu_probes import TABLE_SPANS
from sass121.numerics.fit.mufu_tables import fit_table

(EX2_SPAN,) = TABLE_SPANS["EX2"]


def measured(results):
    return Measurements("made up", "sm_121", {k: compress(v) for k, v in results.items()})


def test_another_chips_table_is_recovered():
    # Taylor coefficients of 2^x, with other shifts and another bias than Hopper's.
    value = 2.0 ** (np.arange(64) / 64 + 40)
    slope = np.log(2) / 2**23
    columns = [value / 2**14, value * slope / 2, value * slope**2 / 2 * 2**19 / 8]
    rows = np.rint(columns).astype(int).T.tolist()
    table = Table((14, 1, 3), 1234, tuple(map(tuple, rows)))
    with use_model(shipped_model()._replace(mufu={"EX2": table})):
        results = compile_lanes(partial(mufu, "EX2"))(EX2_SPAN.inputs())
    assert fit_table("EX2", measured({EX2_SPAN.name: results})) == table


@pytest.mark.parametrize("change", [1, 0x40000000])
def test_one_result_off_the_quadratic_is_not_fitted_over(change):
    results = read_measurements().results(EX2_SPAN.name, len(EX2_SPAN.inputs()))
    results[0x23456] += change
    with pytest.raises(SassError, match=r"MUFU\.EX2's results from 0x3f820000 to 0x3f83ffff"):
        fit_table("EX2", measured({EX2_SPAN.name: results}))


def results_by(rule, accumulator):
    return {
        batch.name: batch.form.multiply(batch.tiles(), rule)
        for batch in batches(FITTED_FORMS["HMMA", accumulator], held_out=False)
    }


@pytest.mark.parametrize(
    ("accumulator", "rule"),
    [
        ("F32", Rule(8, 24, "RZ", "RZ", "kept", 6, True, "largest")),
        ("F32", Rule(4, 23, "RM", "RN", "flushed", None, False, "infinity")),
        ("F16", Rule(16, 27, "RZ", "RP", "normalized", 2, True, "infinity")),
    ],
)
def test_another_chips_rule_is_recovered(accumulator, rule):
    assert fit_rule("HMMA", accumulator, measured(results_by(rule, accumulator)))[0] == rule


@pytest.mark.parametrize(
    ("unit", "accumulator", "rule"),
    [
        ("QMMA", "F32", Rule(16, 23, "RM", "RN", "flushed", None, True, "largest")),
        ("QMMA", "F16", Rule(8, 29, "RZ", "RP", "normalized", 7, True, "largest")),
        ("OMMA", "F32", Rule(64, 36, "RZ", "RZ", "normalized", 3, True, "largest", group=8)),
    ],
)
def test_the_rule_of_an_emulated_chip_is_recovered_through_its_kernels(unit, accumulator, rule):
    chip, probes = EmulatedChip("sm_121"), batches(FITTED_FORMS[unit, accumulator], held_out=False)
    with use_model(shipped_model()._replace(**{unit.lower(): {accumulator: rule}})):
        results = {batch.name: chip.multiply(batch.form, batch.tiles()) for batch in probes}
    assert fit_rule(unit, accumulator, measured(results))[0] == rule


def test_results_that_no_rule_gives_are_refused():
    rule = shipped_model().hmma["F16"]
    results = results_by(rule, "F16")
    results["hmma/16816.F16/wide"] = results_by(replace(rule, block=8), "F16")[
        "hmma/16816.F16/wide"
    ]
    with pytest.raises(SassError, match=r"HMMA\.16816\.F16's results on the wide probes"):
        fit_rule("HMMA", "F16", measured(results))
