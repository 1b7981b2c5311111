"""The scheduler: control bits for instructions that stay in their order."""

from collections.abc import Collection

from sass121.bits import WORD_BYTES
from sass121.codec.rules import has_legal_reuse
from sass121.errors import SassError
from sass121.hazards.checker import check
from sass121.hazards.code import Code
from sass121.hazards.measured import Measured
from sass121.hazards.pending import SCOREBOARD_DELAY
from sass121.hazards.scoreboards import assign_scoreboards, raised_by
from sass121.hazards.timed import DRAINED, cycles_of, dependences, latency_of
from sass121.hazards.timed_code import TimedCode
from sass121.isa.control import MAX_STALL, NO_YIELD_BIT, REUSE_MASK, STALLS_WITHOUT_YIELD, Control

_LONGEST_WITH_REUSE = STALLS_WITHOUT_YIELD[-1]
_YIELDING_STALL = 4  # a warp that stalls this long lets another issue meanwhile
_UNSCHEDULED = Control(yields=False, stall=SCOREBOARD_DELAY)


def schedule(
    code: Code, keep: Collection[int] = (), latencies: Measured | None = None
) -> list[int]:
    """The words with their control bits computed anew, but for those at the indices in `keep`.

    Words that the tables do not know are kept too. What is kept may leave a hazard that no other
    instruction can mend, so the result is worth a `check`.
    """
    program = TimedCode(code, latencies)
    kept = set(keep)
    free = {n for n, effects in enumerate(program.effects) if effects.opcode and n not in kept}
    for index in free:
        program.controls[index] = _UNSCHEDULED
    assign_scoreboards(program, free)
    cycles = cycles_of(program)
    for index in free:
        cycles[index] = _least_cycles(program, index)
    while _lengthen_stalls(program, free, cycles):
        pass
    words = list(code.words)
    for index in free:
        words[index] = _with_stall(program, index, cycles[index])
    return words


def reschedule(code: Code, latencies: Measured | None = None) -> list[int]:
    """All control bits anew, keeping the reuse flags that are right. The result must check."""
    # A flag beside a yield does nothing, and must not come to life in the new schedule.
    words = [word if word & NO_YIELD_BIT else word & ~REUSE_MASK for word in code.words]
    words = schedule(code._replace(words=words), (), latencies)
    faults = []
    for finding in check(code._replace(words=words), latencies):
        if finding.kind == "reuse":
            flagged = finding.address if finding.cause is None else finding.cause
            words[flagged // WORD_BYTES] &= ~REUSE_MASK
        elif finding.is_error or finding.kind == "unknown-word":
            faults.append(finding.message)
    if faults:
        more = f" (and {len(faults) - 1} more, which `check` lists)" if faults[1:] else ""
        raise SassError(f"no control bits can make {code.name!r} safe: {faults[0]}{more}")
    return words


def _least_cycles(program: TimedCode, index: int) -> int:
    effects, control = program.effects[index], program.controls[index]
    if index >= program.padding:
        return DRAINED
    if index in program.graph.exits:
        return MAX_STALL if program.longest_horizon <= MAX_STALL + 1 else DRAINED
    cycles = effects.unit.stall or DRAINED
    if index + 1 == program.size:
        return cycles
    following = program.effects[index + 1]
    awaited = program.controls[index + 1].wait_mask if following.drain is None else -1
    if raised_by(control) & awaited:
        cycles = max(cycles, SCOREBOARD_DELAY)
    return max(cycles, following.unit.after)


def _lengthen_stalls(program: TimedCode, free: set[int], cycles: list[int]) -> bool:
    """Mend each short gap as late as can be, where the cycles also serve the most other pairs."""
    short = [
        (found.second <= found.path[-1], found.second, need, found.path)
        for found in dependences(program, cycles)
        if found.gap < (need := latency_of(program, found).safe)
    ]
    changed = False
    for _, _, need, path in sorted(short):
        missing = need - sum(cycles[index] for index in path)
        places = [index for index in reversed(path) if index in free]
        if missing > 0 and places:
            _spread(program, cycles, places, missing)
            changed = True
    return changed


def _spread(program: TimedCode, cycles: list[int], places: list[int], missing: int) -> None:
    if missing > sum(MAX_STALL - cycles[index] for index in places):
        cycles[places[0]] = DRAINED
        return
    for spare_reuse in (True, False):
        for index in places:
            limit = _LONGEST_WITH_REUSE if spare_reuse and _reuses(program, index) else MAX_STALL
            added = max(0, min(missing, limit - cycles[index]))
            cycles[index] += added
            missing -= added


def _reuses(program: TimedCode, index: int) -> bool:
    return bool(program.code.words[index] & REUSE_MASK)


def _with_stall(program: TimedCode, index: int, cycles: int) -> int:
    effects, word = program.effects[index], program.code.words[index]
    stall = 0 if cycles == DRAINED else cycles
    is_arithmetic = effects.unit.timing == "fixed" and effects.unit.stall == 1
    yields = stall not in STALLS_WITHOUT_YIELD or (
        is_arithmetic and stall >= _YIELDING_STALL and not _reuses(program, index)
    )
    word = program.controls[index]._replace(yields=yields, stall=stall).apply(word)
    if not word & REUSE_MASK or effects.form is None:
        return word
    # Beside a yield the same bits mean something else.
    if (yields and effects.reuse_slots) or not has_legal_reuse(effects.form, word):
        return word & ~REUSE_MASK
    return word
