"""Takes the inputs that the first stage left open through the other two."""

from collections.abc import Iterator

from sass121.numerics.exact import Arbiter
from sass121.numerics.refining import Evaluate, Refiner
from sass121.numerics.rules import NOISE
from sass121.numerics.runner import Progress, usable_cores
from sass121.numerics.specification import Specification
from sass121.numerics.summary import Summary
from sass121.numerics.tally import MOST_COLLECTED, Tally
from sass121.threads import Workers

_MOST_SHARPENED = 8  # blocks that are judged again only for the largest error


def settle(
    specification: Specification,
    tallies: dict[range, Tally],
    evaluate: Evaluate,
    budget: int,
    progress: Progress | None = None,
) -> dict[range, Summary]:
    """At most `budget` inputs reach arbitrary precision."""
    if not specification.reference:
        return {block: Summary.of(tally, block) for block, tally in tallies.items()}
    arbiter = Arbiter(specification, budget)
    refiner = Refiner(specification, evaluate, max(budget, MOST_COLLECTED))

    def summarise(block: range, tally: Tally) -> Summary:
        summary = Summary.of(tally, block)
        summary.settle(tally, arbiter)
        return summary

    # Those with the fewest open inputs come first, so that a flood cannot starve them.
    summaries, flooded = {}, []
    for block in sorted(tallies, key=lambda block: tallies[block].open):
        if tallies[block].open <= min(MOST_COLLECTED, max(arbiter.budget - budget // 2, 0)):
            summaries[block] = summarise(block, tallies[block])
        if block not in summaries or _left_open(summaries[block]):
            flooded.append(block)
    for block, tally in _refined(refiner, flooded, progress):
        if tally or block not in summaries:
            summaries[block] = summarise(block, tally or tallies[block])

    peaks = (error for summary in summaries.values() for error, _ in summary.peaks("ulp"))
    worst = max(peaks, default=0) + NOISE
    vague = [b for b, s in summaries.items() if s.estimates.get("ceiling", (0,))[0] > worst]
    for block in vague if len(vague) <= _MOST_SHARPENED else ():
        tally = refiner.refine(block, worst)
        if tally and tally.open <= arbiter.budget:
            summaries[block] = min(summarise(block, tally), summaries[block], key=_left_open)
    return {block: summaries[block] for block in tallies}


def _left_open(summary: Summary) -> int:
    return summary.counts["undecided"] + summary.counts["unrounded"]


def _refined(
    refiner: Refiner, blocks: list[range], progress: Progress | None
) -> Iterator[tuple[range, Tally | None]]:
    pool, done, total = Workers(usable_cores()), 0, sum(map(len, blocks))
    try:
        # The first goes alone, so that its native code is compiled once.
        for group in (blocks[:1], blocks[1:]):
            for block, tally in zip(group, pool.map(refiner.refine, group), strict=True):
                done += len(block)
                if progress:
                    progress("judging hard inputs again", done, total)
                yield block, tally
    finally:
        pool.shutdown(cancel_futures=True)
