"""Recovering HMMA's rule: every candidate meets the chip's results, until one is left."""

from dataclasses import asdict, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from sass121.errors import SassError
from sass121.fp.fitted import RULE_CHOICES, Rule
from sass121.numerics.fit.hmma_probes import FITTED_FORMS, TILE_RESULTS, Batch, Tiles
from sass121.numerics.fit.measurements import Measurements

# Each stage opens some fields of the rule. The first one's probes are too plain for the second's
# fields to matter, which spares trying every combination.
_STAGES = (
    (
        ("block", "alignment_bits", "alignment_rounding", "rounding", "negative_zero"),
        ("cancelling", "ordinary"),
    ),
    (
        ("subnormal_inputs", "exponent_floor", "overflow"),
        ("subnormal", "huge", "boundary", "tiny", "wide", "special", "arbitrary"),
    ),
)


class Elimination(NamedTuple):
    """What one family of probes did to the candidates."""

    family: str
    before: int
    after: int


def fit_rule(accumulator: str, measurements: Measurements) -> tuple[Rule, list[Elimination]]:
    rules = [Rule(**{field: choices[0] for field, choices in RULE_CHOICES.items()})]
    history = []
    for fields, families in _STAGES:
        settings = list(product(*(RULE_CHOICES[field] for field in fields)))
        rules = [
            replace(rule, **dict(zip(fields, values, strict=True)))
            for rule in rules
            for values in settings
        ]
        for family in families:
            before = len(rules)
            for form in FITTED_FORMS[accumulator]:
                rules = _survivors(rules, Batch(form, family, held_out=False), measurements)
            history.append(Elimination(family, before, len(rules)))
    if len(rules) > 1:
        first, *others = map(asdict, rules)
        open_fields = [name for name in first if any(o[name] != first[name] for o in others)]
        raise SassError(
            f"{len(rules)} rules fit HMMA with {accumulator} accumulators:"
            f" the probes do not settle {', '.join(open_fields)}"
        )
    return rules[0], history


def _survivors(rules: list[Rule], batch: Batch, measurements: Measurements) -> list[Rule]:
    tiles = batch.tiles()
    results = measurements.results(batch.name, batch.size * TILE_RESULTS).reshape(tiles.c.shape)
    for part in (np.s_[:1], np.s_[1:]):  # one tile is enough to rule most out
        some = Tiles(*(operand[part] for operand in tiles))
        rules = [r for r in rules if np.array_equal(batch.form.predict(some, r), results[part])]
    if not rules:
        raise SassError(
            f"no candidate rule gives HMMA.{batch.form.name}'s results on the {batch.family}"
            " probes: this chip's unit has another shape than the model"
        )
    return rules
