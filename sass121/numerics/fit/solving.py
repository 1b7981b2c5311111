"""From measurements to a model. No GPU takes part, and the same file gives the same model."""

from typing import NamedTuple

from sass121.fp.fitted import HMMA_ACCUMULATORS, TABLE_ROWS, Model
from sass121.numerics.fit.hmma_rules import Elimination, fit_rule
from sass121.numerics.fit.measurements import Measurements
from sass121.numerics.fit.mufu_tables import fit_table


class Solution(NamedTuple):
    model: Model
    eliminations: dict[str, list[Elimination]]  # for each of HMMA's accumulators


def solve(measurements: Measurements) -> Solution:
    tables = {name: fit_table(name, measurements) for name in TABLE_ROWS}
    rules, eliminations = {}, {}
    for name in HMMA_ACCUMULATORS:
        rules[name], eliminations[name] = fit_rule(name, measurements)
    return Solution(Model(measurements.device, measurements.arch, tables, rules), eliminations)
