import json
from dataclasses import replace

import numpy as np
import pytest

from sass121.fp.fitted import SHIPPED_MODEL, shipped_model
from sass121.numerics.fit import Solution, Verdict, read_measurements
from sass121.numerics.fit.matrix_probes import FITTED_FORMS, batches


def test_the_recorded_results_give_the_shipped_model_and_it_matches_them_all(cli, tmp_path):
    result = cli("fit", "solve", "-o", tmp_path / "model.json", "--json")
    assert result.exit_code == 0
    assert (tmp_path / "model.json").read_text() == SHIPPED_MODEL.read_text()
    report = json.loads(result.stdout)
    forms = {verdict["form"]: verdict for verdict in report["forms"]}
    assert report["same_as_shipped"]
    assert [verdict["differing"] for verdict in forms.values()] == [0] * 34
    assert forms["HMMA.16816.F32"]["results"] + forms["HMMA.16816.F32.BF16"]["results"] > 10**6
    assert [steps[-1]["after"] for steps in report["hmma_candidates"].values()] == [1, 1]


def test_the_held_out_results_include_the_corner_cases():
    form = FITTED_FORMS["HMMA", "F32"][1]
    results = np.concatenate([form.multiply(b.tiles()) for b in batches([form], held_out=True)])
    values = results.view(np.float32)
    subnormal = (values != 0) & (abs(values) < np.finfo(np.float32).smallest_normal)
    for kind in (subnormal, values == 0, values == np.inf, values == -np.inf, np.isnan(values)):
        assert kind.sum() > 5000


def test_check_names_the_forms_in_which_a_users_model_differs(cli, tmp_path):
    ours = shipped_model()
    theirs = ours._replace(
        device="their chip",
        arch="sm_121",
        mufu={**ours.mufu, "SQRT": replace(ours.mufu["SQRT"], bias=ours.mufu["SQRT"].bias - 1)},
        hmma={**ours.hmma, "F16": replace(ours.hmma["F16"], exponent_floor=8)},
    )
    (tmp_path / "model.json").write_text(theirs.to_json())
    recorded = read_measurements().to_bytes()
    result = cli("fit", "check", "-", "--model", tmp_path / "model.json", stdin=recorded)
    assert result.exit_code == 1
    assert "against a model fitted on sm_121 (their chip)" in result.stdout
    differing = [line.split()[0] for line in result.stdout.splitlines() if "first at" in line]
    assert differing == ["MUFU.SQRT", "HMMA.16816.F16", "HMMA.1688.F16"]
    assert "differs from the chip in 3 of 34 forms" in result.stderr


@pytest.mark.parametrize(("flags", "saved"), [([], False), (["--inexact"], True)])
def test_a_model_that_fails_its_check_is_saved_only_on_request(
    cli, tmp_path, monkeypatch, flags, saved
):
    solution = Solution(shipped_model(), {"HMMA": {"F32": [], "F16": []}})
    monkeypatch.setattr("sass121.numerics.fit.solve", lambda _: solution)
    verdicts = [Verdict("MUFU.EX2.F16", 65536, 1, "input 0x00000001")]
    monkeypatch.setattr("sass121.numerics.fit.check_recorded", lambda _: verdicts)
    result = cli("fit", "solve", "-o", tmp_path / "model.json", *flags)
    assert result.exit_code == 1
    assert "first at input 0x00000001" in result.stdout
    assert (tmp_path / "model.json").exists() == saved


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["solve", SHIPPED_MODEL, "-o", "out"], 1, "not a file that `sass121 fit measure` wrote"),
        (["solve", "-o", "-"], 2, "give the model a file name"),
        (["check", "absent.zip"], 1, "cannot read absent.zip"),
        (["check", "--model", __file__], 1, "is not a model"),
    ],
)
def test_refusals(cli, arguments, status, message):
    result = cli("fit", *arguments)
    assert result.exit_code == status
    assert message in result.stderr
