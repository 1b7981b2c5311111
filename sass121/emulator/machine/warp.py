"""Shuffles, votes and reductions among the threads of a warp."""

import numpy as np

from sass121.emulator.operation import Operation
from sass121.emulator.warps import WARP_SIZE, ballot, first_of, leaders_of
from sass121.emulator.wave import COLLECTIVE, Wave
from sass121.fp.lanes import I32, U32

LANE = np.arange(WARP_SIZE, dtype=I32)

_REDUCTIONS: dict[str, np.ufunc] = {
    "SUM": np.add,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
}


@COLLECTIVE.of("SHFL")
def shuffle(op: Operation, wave: Wave) -> None:
    wave.meet(wave.mask)
    mode, values = op.one_of("IDX", "UP", "DOWN", "BFLY"), wave.full(op.bits())
    index, limits = np.asarray(op.bits() & 31).view(I32), np.asarray(op.bits()).view(I32)
    segment = limits >> 8 & 31
    first = LANE & segment
    bound = first | limits & 31 & ~segment
    source = {
        "IDX": first | index & ~segment,
        "UP": LANE - index,
        "DOWN": LANE + index,
        "BFLY": LANE ^ index,
    }[mode]
    is_valid = source >= bound if mode == "UP" else source <= bound
    source = wave.full(np.where(is_valid, source, LANE))
    op.write(np.take_along_axis(np.where(wave.mask, values, 0), source, axis=1))
    op.write_predicate(wave.full(is_valid))


@COLLECTIVE.of("VOTE", "VOTEU")
def vote(op: Operation, wave: Wave) -> None:
    wave.meet(wave.mask)
    ayes, voters = ballot(wave.mask & wave.full(op.predicate())), ballot(wave.mask)
    outcomes = {"ANY": ayes != 0, "ALL": ayes == voters, "EQ": (ayes == 0) | (ayes == voters)}
    op.write_predicate(op.choice(outcomes))
    if op.results:
        op.write(ayes)


@COLLECTIVE.of("MATCH")
def match(op: Operation, wave: Wave) -> None:
    wave.meet(wave.mask)
    values = wave.full(op.bits(64 if op.flag("U64") else 32))
    is_equal = (values[:, :, None] == values[:, None, :]) & wave.mask[:, None, :]
    peers = ballot(is_equal.reshape(-1, WARP_SIZE)).reshape(wave.shape)
    all_agree = peers == ballot(wave.mask)
    op.write(peers if op.one_of("ANY", "ALL") == "ANY" else np.where(all_agree, peers, 0))
    op.write_predicate(all_agree)


@COLLECTIVE.of("REDUX")
def reduce(op: Operation, wave: Wave) -> None:
    wave.meet(wave.mask)
    ufunc, dtype = op.choice(_REDUCTIONS, np.bitwise_and), I32 if op.flag("S32") else U32
    values = wave.full(op.bits().view(dtype))
    is_idempotent = ufunc not in (np.add, np.bitwise_xor)
    values = np.where(wave.mask, values, first_of(values, wave.mask) if is_idempotent else 0)
    op.write(ufunc.reduce(values, axis=1, keepdims=True, dtype=dtype))


@COLLECTIVE.of("R2UR")
def to_uniform(op: Operation, wave: Wave) -> None:
    values = wave.full(op.bits())
    first = first_of(values, wave.mask)
    op.write(first)
    op.write_predicate(values != first)


@COLLECTIVE.of("ELECT")
def elect(op: Operation, wave: Wave) -> None:
    """The lowest of the candidates, which a predicate or a mask gives."""
    op.ignore("IGNOREKILL")
    is_candidate = op.bits() >> LANE.astype(U32) & 1 == 1 if op.sources else op.predicate()
    leaders = leaders_of(np.asarray(wave.mask & is_candidate))
    wave.meet(wave.mask)
    op.write_predicate(leaders)
    op.write(leaders.argmax(axis=1, keepdims=True).astype(U32))
