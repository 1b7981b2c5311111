"""The items of a qualification other than sweeps. On the CPU, a chip's records stand in for it."""

from typing import Literal

from sass121.chip import KernelFaultError, open_device
from sass121.chip.loading import ROUTES, run_canary
from sass121.conformance import cases_for, compare_with_chip, compare_with_record
from sass121.errors import SassError
from sass121.golden.nak import check_nak
from sass121.golden.words import check_shipped_words
from sass121.isa.targets import DEFAULT_ARCH
from sass121.launch.examples import check_example
from sass121.numerics.fit import Verdict, check_matrices, check_recorded
from sass121.numerics.fit.kernels import Chip, forms_of
from sass121.numerics.reductions import check_reductions
from sass121.profile.report import SAMPLES, profile
from sass121.qualify.outcome import Outcome, verdict

Backend = Literal["gpu", "cpu"]

_SHOWN = 20  # differences that a receipt lists


def golden_words() -> Outcome:
    report = check_shipped_words()
    reason = f"{report.words - len(report.mismatches):,} of {report.words:,} words match"
    mismatches = [mismatch.to_json() for mismatch in report.mismatches[:_SHOWN]]
    return verdict(report.passed, reason, mismatches=mismatches)


def nak_records() -> Outcome:
    report = check_nak()
    unsettled = [found.to_json() for found in report.disagreements if not found.is_settled]
    reason = (
        f"{report.fields:,} fields of {report.operations} operations;"
        f" {len(unsettled)} disagreements are unsettled"
    )
    return verdict(report.passed, reason, unsettled=unsettled[:_SHOWN])


def canary() -> Outcome:
    """Tries every route, since which of them a chip takes is one of the things to be learned."""
    device, working, refused = open_device(), [], {}
    for route in ROUTES:
        try:
            working.append(run_canary(device, route))
        except KernelFaultError:
            raise
        except SassError as refusal:
            refused[route] = str(refusal)
    routes = f"the {' and the '.join(working)} route" if working else "no route"
    return verdict(bool(working), f"our words ran by {routes}", refused=refused)


def example(name: str, backend: Backend) -> Outcome:
    result = check_example(name, backend)
    reason = f"{result.wrong:,} of {result.compared:,} results are wrong"
    return verdict(not result.wrong, f"{reason} ({result.run.arch} on {result.run.device})")


def instructions(backend: Backend, share: slice) -> Outcome:
    device = open_device() if backend == "gpu" else None
    arch = device.arch if device else DEFAULT_ARCH
    cases = cases_for(arch)[share]
    result = compare_with_chip(device, cases) if device else compare_with_record(arch, cases)
    differences = result.differences
    return verdict(
        result.compared > 0 and not differences,
        f"{len(differences)} of {result.compared:,} differ between the emulator and {result.judge}",
        differences=differences[:_SHOWN],
    )


def fitted_model(backend: Backend) -> Outcome:
    """On a GPU only HMMA, as the sweeps compare MUFU on all inputs."""
    if backend == "cpu":
        return _model_outcome(check_recorded(), "the shipped measurements")
    chip = Chip(open_device())
    forms = [form for form in forms_of(chip.arch) if form.unit == "HMMA"]
    return _model_outcome(check_matrices(chip, forms), "this chip")


def narrow_matrices(backend: Backend) -> Outcome:
    """QMMA and OMMA, whose rules rest on others' reports until a chip confirms them."""
    if backend == "cpu":
        return Outcome("not run", "it needs a GPU: no chip's results of QMMA and OMMA are shipped")
    chip = Chip(open_device())
    forms = [form for form in forms_of(chip.arch) if form.unit != "HMMA"]
    if not forms:
        return Outcome("not run", f"{chip.arch} has neither QMMA nor OMMA")
    return _model_outcome(check_matrices(chip, forms), "this chip")


def _model_outcome(verdicts: list[Verdict], judge: str) -> Outcome:
    wrong = [each._asdict() for each in verdicts if each.differing]
    results = sum(each.results for each in verdicts)
    reason = f"{len(wrong)} of {len(verdicts)} forms differ from {judge}, in {results:,} results"
    return verdict(not wrong, reason, differing=wrong)


def reductions(backend: Backend, quick: bool) -> Outcome:
    results = check_reductions(backend, quick=quick)
    wrong = [f"{r.operation}: {mismatch}" for r in results for mismatch in r.mismatches]
    cases = sum(result.cases for result in results)
    reason = f"{len(wrong)} of {cases} cases are wrong on the {backend.upper()}"
    return verdict(not wrong, reason, mismatches=wrong[:_SHOWN])


def chip_profile(quick: bool) -> Outcome:
    """Fails where the chip needs a longer stall than `check` asks for."""
    report = profile(open_device(), samples=1 if quick else SAMPLES)
    reason = "; ".join([f"{len(report.figures)} figures", *report.warnings])
    return verdict(not report.unsafe_stalls, reason, profile=report.to_json())
