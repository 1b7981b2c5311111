"""The outcome of one sweep, and its JSON form."""

from dataclasses import dataclass, field
from typing import Any

from sass121.numerics.accuracy import Accuracy, Check, Faults, Worst
from sass121.numerics.digest import combine, join
from sass121.numerics.function import Function, Metric, float_of
from sass121.numerics.parity import Digests, Parity
from sass121.numerics.runner import Origin

FORMAT, VERSION = "sass121-sweep", 1


@dataclass
class Report:
    """`accuracy` is None with no reference, and `parity` with nothing to compare against."""

    function: Function
    origin: Origin
    digests: Digests
    unwritten: Faults
    accuracy: Accuracy | None
    parity: Parity | None = None
    seconds: float = 0
    device_seconds: float | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def inputs(self) -> int:
        return sum(map(len, self.digests))

    @property
    def digest(self) -> int:
        return combine(self.digests.values())

    @property
    def passed(self) -> bool:
        verdicts = (verdict.passed for verdict in (self.accuracy, self.parity) if verdict)
        return not self.unwritten.count and False not in verdicts

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "version": VERSION,
            "function": self.function.name,
            **self.origin._asdict(),
            "passed": self.passed,
            "inputs": self.inputs,
            "reference": self.function.reference,
            **_figures(self.accuracy),
            "unwritten": _faults(self.unwritten),
            "accuracy": self.accuracy and _accuracy(self.accuracy),
            "parity": self.parity and parity_to_json(self.parity),
            "notes": self.notes,
            "seconds": round(self.seconds, 3),
            "device_seconds": self.device_seconds,
            "digest": f"{self.digest:016x}",
            "ranges": [format_range(run) for run in join(self.digests)],
            "digests": [f"{digest:016x}" for digest in self.digests.values()],
        }


def format_bits(bits: int | None) -> str | None:
    return None if bits is None else f"{bits:#010x}"


def format_range(inputs: range) -> str:
    return f"{inputs.start:#010x}:{inputs.stop:#010x}"


def format_float(bits: int) -> str:
    """As C's `%a` prints it: `0x1.8p+1`."""
    digits, mark, exponent = float_of(bits).hex().partition("p")
    return digits.rstrip("0").rstrip(".") + mark + exponent


def parity_to_json(parity: Parity) -> dict[str, Any]:
    return {
        "passed": parity.passed,
        "against": parity.against,
        "inputs": parity.inputs,
        "differing_blocks": [format_range(block) for block in parity.differing],
        "first_mismatches": [
            {
                "input": format_bits(mismatch.input),
                "ours": format_bits(mismatch.ours),
                "theirs": format_bits(mismatch.theirs),
                "inferred": mismatch.is_inferred,
            }
            for mismatch in parity.mismatches
        ],
    }


def _figures(accuracy: Accuracy | None) -> dict[str, Any]:
    worst: dict[Metric, Worst] = accuracy.worst if accuracy else {}
    errors = {metric: found.error for metric, found in worst.items()}
    first_wrong = accuracy.first_wrong if accuracy else None
    return {
        "max_ulp": errors.get("ulp"),
        "worst_input": format_bits(worst["ulp"].input if "ulp" in worst else first_wrong),
        "max_relative": errors.get("relative"),
        "max_absolute": errors.get("absolute"),
        "misrounded": accuracy and accuracy.misrounded,
    }


def _accuracy(accuracy: Accuracy) -> dict[str, Any]:
    kinds = accuracy.kinds.items()
    return {
        "passed": accuracy.passed,
        "exact": not accuracy.caveats,
        "near_ties_settled": accuracy.settled,
        "bounds": [_check(check) for check in accuracy.checks],
        "worst": {metric: _worst(found) for metric, found in accuracy.worst.items()},
        "kinds": {name: {"inputs": k.inputs, "wrong": _faults(k.wrong)} for name, k in kinds},
    }


def _check(check: Check) -> dict[str, Any]:
    return {
        "bound": str(check.bound),
        "source": check.bound.source or None,
        "passed": check.passed,
        "worst": check.worst and _worst(check.worst),
    }


def _worst(worst: Worst) -> dict[str, Any]:
    return {
        "error": worst.error,
        "input": format_bits(worst.input),
        "x": format_float(worst.input),
        "y": format_float(worst.output),
    }


def _faults(faults: Faults) -> dict[str, Any]:
    return {"count": faults.count, "first": format_bits(faults.first)}
