"""The checker: every way in which control bits can let an instruction see a wrong value."""

from collections.abc import Iterator

from sass121.bits import WORD_BYTES
from sass121.flow.registers import lowest_register
from sass121.hazards.code import Code, Finding, Severity
from sass121.hazards.effects import GROUP_COUNTER
from sass121.hazards.measured import Measured
from sass121.hazards.pending import SCOREBOARD_DELAY, Conflict, Tracer
from sass121.hazards.rules import broken_rules
from sass121.hazards.timed import Dependence, cycles_of, dependences, latency_of, least_gaps
from sass121.hazards.timed_code import TimedCode
from sass121.isa.control import MAX_STALL

# The name of each hazard, what the later instruction does, and what the earlier one does.
_HAZARDS = {
    "raw": ("read-after-write", "reads", "write"),
    "waw": ("write-after-write", "writes", "write"),
    "waw.guarded": ("write-after-write", "writes", "write"),
    "war": ("write-after-read", "writes", "read"),
}


def check(code: Code, latencies: Measured | None = None) -> list[Finding]:
    """Errors and warnings by address; one for each kind, register and instruction at risk."""
    program = TimedCode(code, latencies)
    findings: dict[tuple[int, str, str | None], Finding] = {}
    for finding in (*_short_gaps(program), *_missing_waits(program), *broken_rules(program)):
        findings.setdefault((finding.address, finding.kind, finding.register), finding)
    return sorted(findings.values(), key=lambda finding: finding.address)


def _short_gaps(program: TimedCode) -> Iterator[Finding]:
    worst: dict[tuple[int, int], tuple[int, Dependence]] = {}
    for found in dependences(program, cycles_of(program)):
        missing = latency_of(program, found).least - found.gap
        if missing > 0 and program.effects[found.path[0]].unit.timing == "fixed":
            pair = found.path[0], found.second
            if pair not in worst or missing > worst[pair][0]:
                worst[pair] = missing, found
    for missing, found in sorted(worst.values(), key=lambda entry: -entry[0]):
        yield _gap_finding(program, found, missing)


def _gap_finding(program: TimedCode, found: Dependence, missing: int) -> Finding:
    first, last = found.path[0], found.path[-1]
    kind, later_does, earlier_does = _HAZARDS[found.cell.hazard]
    least, _, source = latency_of(program, found)
    stall = program.controls[last].stall
    if stall + missing <= MAX_STALL:
        mend = f"raise the stall at {last * WORD_BYTES:#06x} from {stall} to {stall + missing}"
    else:
        mend = f"add {missing} cycles between them, with NOPs if the stalls cannot hold them"
    register = lowest_register(found.mask)
    message = (
        f"{program.quote(found.second)} {later_does} {register} {found.gap} "
        f"cycle{'s' * (found.gap != 1)} after {program.quote(first)} {earlier_does}s it, "
        f"and needs {least} ({source}): {mend}"
    )
    severity = _severity(program, first, found.second)
    return program.finding(severity, kind, found.second, message, first, register)


def _missing_waits(program: TimedCode) -> Iterator[Finding]:
    tracer = Tracer(program)
    for first, effects in enumerate(program.effects):
        if effects.unit.timing != "fixed":
            for of_results in (True, False):
                for conflict in tracer.conflicts(first, of_results):
                    if not _is_long_done(program, conflict):
                        yield _wait_finding(program, conflict, tracer.scoreboard_for(conflict))


def _is_long_done(program: TimedCode, conflict: Conflict) -> bool:
    unit = program.effects[conflict.first].unit
    bound = unit.own_bound if program.effects[conflict.second].unit is unit else unit.bound
    return bound is not None and conflict.second not in least_gaps(program, conflict.first, bound)


def _wait_finding(program: TimedCode, conflict: Conflict, scoreboard: int | None) -> Finding:
    kind, later_does, earlier_does = _HAZARDS[conflict.hazard]
    register = lowest_register(conflict.mask)
    if conflict.second in program.graph.handovers:
        later_does = "goes to code that may use"
    message = (
        f"{program.quote(conflict.second)} {later_does} {register} while "
        f"{program.quote(conflict.first)} may have yet to {earlier_does} it: "
        f"{_mend_wait(program, conflict, scoreboard)}"
    )
    severity = _severity(program, conflict.first)
    return program.finding(severity, kind, conflict.second, message, conflict.first, register)


def _mend_wait(program: TimedCode, conflict: Conflict, scoreboard: int | None) -> str:
    first, second, previous = (
        f"{index * WORD_BYTES:#06x}"
        for index in (conflict.first, conflict.second, conflict.previous)
    )
    if conflict.too_soon:
        return f"raise the stall at {previous} to {SCOREBOARD_DELAY}, or the wait comes too soon"
    if program.effects[conflict.first].unit.timing == "group":
        flag = "" if conflict.cover >> GROUP_COUNTER else "end its group with gsb0, and "
        return f"{flag}put WARPGROUP.DEPBAR.LE gsb0, 0x0 before {second}"
    if scoreboard is not None:
        return f"wait for scoreboard {scoreboard} at {second}"
    kind = "read" if conflict.hazard == "war" else "write"
    return f"set a {kind} scoreboard at {first}, and wait for it at {second}"


def _severity(program: TimedCode, *indices: int) -> Severity:
    is_guess = any(program.effects[index].unit.timing == "unknown" for index in indices)
    return "warning" if is_guess else "error"
