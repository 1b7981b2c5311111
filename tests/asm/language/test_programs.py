import pytest

from fuzz.programs import compare


@pytest.mark.parametrize("backend", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_structured_programs_compute_what_their_names_say(backend):
    features = set().union(*(compare(seed, backend) for seed in range(20)))
    assert {"call", "call_indirectly", "call_macro", "loop", "128 bits"} <= features
