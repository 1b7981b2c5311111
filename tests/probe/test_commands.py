import json

from sass121.toolkit.compilers import compile_ptx

KERNEL = "__global__ void k(float* p) {{ p[0] = {}(p[1], p[2]); }}"


def changes(result):
    (difference,) = json.loads(result.stdout)
    return {change["bits"]: (change["before"], change["after"]) for change in difference["changes"]}


def test_diff_of_ptx_statements_names_the_field(cli):
    result = cli("probe", "diff", "--json", "add.rn.f32 =r, $r, $r", "add.rz.f32 =r, $r, $r")
    assert changes(result) == {"78:2": (0, 3)}  # as NAK has it
    assert ".RZ" in json.loads(result.stdout)[0]["changes"][0]["name"]


def test_diff_of_cuda_files(cli, tmp_path):
    for name in ("__fmul_rd", "__fmul_ru"):
        (tmp_path / f"{name}.cu").write_text(KERNEL.format(name))
    assert changes(cli("probe", "diff", "--json", *sorted(tmp_path.iterdir()))) == {"78:2": (1, 2)}


def test_diff_shows_an_instruction_that_only_one_side_has(cli):
    result = cli("probe", "diff", "popc.b32 =r, $r", "popc.b32 %t0, $r; brev.b32 =r, %t0")
    assert any(line.startswith("+ ") and "BREV" in line for line in result.stdout.splitlines())


def test_a_snippet_that_does_not_compile(cli):
    result = cli("probe", "diff", "frob.f32 =r, $r", "add.f32 =r, $r, $r")
    assert result.exit_code == 1
    assert "ptxas" in result.stderr


def test_recover_from_a_snippet(cli):
    assert "--mnemonic one of" in cli("probe", "recover", "brev.b32 =r, $r").stderr
    assert "301   Rd, Rb" in cli("probe", "recover", "brev.b32 =r, $r", "--mnemonic", "brev").stdout


def test_scan_catches_a_wrong_entry(cli, tmp_path):
    (tmp_path / "wrong.isa").write_text("op BREV spare\n  301  Rd, Ra\n")
    result = cli(
        "probe", "scan", "--known", "--words", 3, "--json", "--isa", tmp_path / "wrong.isa"
    )
    findings = json.loads(result.stdout)["findings"]
    assert result.exit_code == 1
    assert findings
    assert all("BREV" in (finding["theirs"] or "BREV") for finding in findings)


def test_coverage_takes_a_cubins_own_target_and_never_passes_on_nothing(cli, tmp_path):
    cubin = tmp_path / "hopper.cubin"
    cubin.write_bytes(compile_ptx(".version 9.0\n.target sm_90\n.entry k() { ret; }", "sm_90"))
    report = json.loads(cli("probe", "coverage", cubin, "--json").stdout)
    assert report["arch"] == "sm_90" and report["identical"] == report["words"] > 0
    refused = cli("probe", "coverage", cubin, "--arch", "sm_121")
    assert refused.exit_code == 1 and "no code for sm_121" in refused.stderr
