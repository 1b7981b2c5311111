import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from sass121.errors import SassError
from sass121.fp.fitted import SHIPPED_MODEL, current_model, read_model, shipped_model, use_model
from sass121.threads import Workers


def test_the_shipped_model_is_small_and_is_written_back_as_it_stands():
    assert SHIPPED_MODEL.stat().st_size < 100_000
    assert shipped_model().to_json() == SHIPPED_MODEL.read_text()


def test_a_model_of_version_1_opens_with_the_reported_rules(tmp_path):
    ours = json.loads(SHIPPED_MODEL.read_text())
    old = {key: ours[key] for key in ("format", "device", "arch", "hmma", "mufu")} | {"version": 1}
    for rule in old["hmma"].values():
        del rule["group"]
    (tmp_path / "old.json").write_text(json.dumps(old))
    assert read_model(tmp_path / "old.json") == shipped_model()
    assert shipped_model().reported == ("QMMA", "OMMA")


def test_a_model_in_use_holds_for_our_workers_and_for_no_other_thread():
    other = shipped_model()._replace(device="other")
    with use_model(other), Workers(1) as ours, ThreadPoolExecutor(1) as theirs:
        assert ours.submit(current_model).result() is other
        assert theirs.submit(current_model).result() is shipped_model()
    assert current_model() is shipped_model()


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["format"], "other", "is not a model"),
        (["version"], 3, "version 3, not 1 or 2"),
        (["mufu"], {}, "lacks 'RCP'"),
        (["mufu"], 7, "missing or unknown fields"),
        (["mufu", "EX2", "rows"], [[1, 2, 3]], "table EX2 has 1 rows, not 64"),
        (["mufu", "EX2", "rows", 5], [1, 2], "table EX2, row 5: 2 numbers, not 3"),
        (["mufu", "EX2", "rows", 5, 2], 65536, "65536 is not an integer from -65536 to 65535"),
        (["mufu", "EX2", "rows", 5, 0], 1.0, "1.0 is not an integer"),
        (["mufu", "SIN", "shifts", 0], 64, "64 is not an integer from 0 to 20"),
        (["mufu", "SIN", "colour"], 1, "missing or unknown fields"),
        (["hmma", "F32", "block"], 5, r"block is 5, not one of \[4, 8, 16\]"),
        (["qmma", "F16", "block"], 4, "QMMA into F16, block is 4"),
        (["omma"], {}, "lacks 'F32'"),
        (["reported"], ["HMMA"], "only QMMA and OMMA can be reported"),
        (["hmma", "F32", "exponent_floor"], True, "exponent_floor is True"),
    ],
)
def test_a_faulty_model_is_refused(tmp_path, place, value, message):
    document = part = json.loads(SHIPPED_MODEL.read_text())
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(SassError, match=message):
        read_model(tmp_path / "model.json")


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\x00\x01", b"[" * 5000], ids=len)
def test_another_kind_of_file_is_refused(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(SassError, match="is not a model"):
        read_model(tmp_path / "model.json")
