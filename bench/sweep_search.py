"""The worst errors that a search finds in CUDA's functions of two floats, and of a double.

python bench/sweep_search.py [gpu|cpu] [NAME...]

Beside each is the largest known for CUDA 13.3.1, from "Accuracy of Mathematical Functions in
Single, Double, Double Extended, and Quadruple Precision" (Gladman, Innocente, Mather, Ozaki and
Zimmermann). The target is 90% of that, in a minute.
"""

import sys
from dataclasses import replace

from sass121.numerics import Function, sweep

CASES = {
    "powf": ("powf(x, x2)", "pow", "f32", 2.6),
    "atan2f": ("atan2f(x, x2)", "atan2", "f32", 1.86),
    "hypotf": ("hypotf(x, x2)", "hypot", "f32", 1.03),
    "exp": ("exp(x)", "exp", "f64", 0.928),
    "log": ("log(x)", "log", "f64", 0.564),
    "sin": ("sin(x)", "sin", "f64", 1.52),
}


def main(backend="gpu", *names):
    for name in names or CASES:
        code, reference, kind, known = CASES[name]
        report = sweep(replace(Function.from_cuda(code), reference=reference, type=kind), backend)
        worst = report.accuracy.worst["ulp"]
        print(
            f"{name:7} {worst.error:.4f} ulp, {worst.error / known:.0%} of {known},"
            f" at {report.function.signature.describe(worst.input)}; {report.inputs:,} draws,"
            f" {report.accuracy.undecided.count} undecided, {report.seconds:.0f} s"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
