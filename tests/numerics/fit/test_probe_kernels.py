import pytest

import sass121
from sass121.numerics.fit import check_hmma, read_measurements
from sass121.numerics.fit.kernels import Chip, sources


@pytest.mark.parametrize("arch", ["sm_121", "sm_90"])
def test_each_kernel_holds_one_bare_instruction_of_its_own_form(arch):
    forms = []
    for source in sources():
        words = sass121.disassemble(sass121.assemble(source, arch)).split()
        (form,) = [word for word in words if word.startswith(("MUFU", "HMMA"))]
        assert f" {form} " in source
        forms.append(form)
    assert len(set(forms)) == 26 + 8


@pytest.mark.gpu
def test_the_chip_gives_the_recorded_results(cli, tmp_path):
    assert cli("fit", "measure", "-o", tmp_path / "chip.zip").exit_code == 0
    ours, theirs = read_measurements().entries, read_measurements(tmp_path / "chip.zip").entries
    assert [name for name in ours if ours[name] != theirs[name]] == []


@pytest.mark.gpu
def test_the_hmma_model_equals_the_chip(device):
    assert [verdict.differing for verdict in check_hmma(Chip(device))] == [0] * 8
