import pytest

import sass121
from sass121.numerics.fit import check_matrices, read_measurements
from sass121.numerics.fit.kernels import Chip, forms_of, sources


@pytest.mark.parametrize(("arch", "matrices"), [("sm_121", 72), ("sm_90", 16)])
def test_each_kernel_holds_one_bare_instruction_of_its_own_form(arch, matrices):
    forms = []
    for source in sources(arch):
        words = sass121.disassemble(sass121.assemble(source, arch)).split()
        (form,) = [word for word in words if word.startswith(("MUFU", "HMMA", "QMMA", "OMMA"))]
        assert f" {form} " in source
        forms.append(form)
    assert len(set(forms)) == 26 + matrices


@pytest.mark.gpu
def test_the_chip_gives_the_recorded_results(cli, tmp_path):
    assert cli("fit", "measure", "-o", tmp_path / "chip.zip").exit_code == 0
    ours, theirs = read_measurements().entries, read_measurements(tmp_path / "chip.zip").entries
    assert [name for name in ours if ours[name] != theirs[name]] == []


@pytest.mark.gpu
def test_the_matrix_model_equals_the_chip(device):
    verdicts = check_matrices(Chip(device), forms_of(device.arch))
    assert [verdict.form for verdict in verdicts if verdict.differing] == []
