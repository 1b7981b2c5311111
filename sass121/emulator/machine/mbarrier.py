"""The instructions that set up, arrive at and wait for mbarriers."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sass121.emulator.checks.clocks import Knowledge
from sass121.emulator.checks.races import Touch
from sass121.emulator.checks.shadow import STRONG_READ, UPDATE, WRITE
from sass121.emulator.copies import Transfer
from sass121.emulator.machine.accesses import SIZES, next_address
from sass121.emulator.machine.atomics import INTEGER_TYPES, INTEGER_UPDATES, apply_in_turn
from sass121.emulator.memory import RANK_SHIFT, Array, refuse_where, store_words
from sass121.emulator.operation import Operation, join_words
from sass121.emulator.warps import READY, WARP_SIZE, ballot, leaders_of
from sass121.emulator.wave import COLLECTIVE, FLOW, Wave
from sass121.fp.lanes import U32, U64

# What an arrival adds: (arrivals, bytes), each as (a constant, a multiple of the register).
_ARRIVALS = {
    "": ((1, 0), (0, 1)),
    "A1T0": ((1, 0), (0, 0)),
    "A0T1": ((0, 0), (1, 0)),
    "A0TR": ((0, 0), (0, 1)),
    "A0TX": ((0, 0), (0, -1)),
    "ART0": ((0, 1), (0, 0)),
}


def find_mbarriers(
    op: Operation, wave: Wave, lanes: Array, addresses: Array, is_remote: bool = True
) -> Array:
    """Their places. Using one races only with its initialisation, and with plain stores."""
    locate = wave.shared.locate if is_remote else wave.shared.locate_own
    places = locate(lanes, addresses & 0xFFFFFFFF, 8)
    if wave.watch and len(lanes):
        firsts = np.diff(lanes // WARP_SIZE << 32 | places, prepend=-1) != 0
        touch = Touch(op.instruction, wave.shared, lanes[firsts], places[firsts], 8, STRONG_READ)
        wave.watch.require_written(touch)
        wave.watch.races.check(touch)
    return places


def _groups(places: Array) -> Iterator[tuple[int, Array]]:
    """Each mbarrier's place, with the positions among the mask's threads of those that use it."""
    order = np.argsort(places, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(places[order])) + 1) if len(order) else ():
        yield int(places[group[0]]), group


def release_to(wave: Wave, lanes: Array, places: Array) -> None:
    """Each mbarrier gathers what the threads that use it know."""
    if not wave.watch or not len(lanes):
        return
    clocks = wave.watch.clocks
    warps, knowledge = clocks.publish(clocks.threads(lanes))
    places, users = np.divmod(
        np.unique(places * len(wave.mask) + lanes // WARP_SIZE), len(wave.mask)
    )
    distinct, groups = np.unique(places, return_inverse=True)
    joint = clocks.nothing(len(distinct))
    joint.absorb(groups, knowledge.at(np.searchsorted(warps, users)))
    for number, place in enumerate(distinct.tolist()):
        wave.mbarriers.gather(place, joint.at(slice(number, number + 1)))


def _acquire_from(wave: Wave, lanes: Array, places: Array) -> None:
    """These threads have seen a phase complete."""
    if not wave.watch or not len(lanes):
        return
    clocks, completed = wave.watch.clocks, wave.mbarriers.completed
    users, places = np.divmod(np.unique(lanes // WARP_SIZE << 32 | places), 1 << 32)
    distinct, which = np.unique(places, return_inverse=True)
    parts = [completed.get(place) or clocks.nothing(1) for place in distinct.tolist()]
    warps, groups = np.unique(users, return_inverse=True)
    joint = clocks.nothing(len(warps))
    joint.absorb(groups, Knowledge(*map(np.concatenate, zip(*parts, strict=True))).at(which))
    clocks.acquire(warps, clocks.threads(lanes)[warps], joint)


@FLOW.of("SYNCS")
def use_mbarrier(op: Operation, wave: Wave) -> None:
    op.choice({"EXCH": _initialise, "CCTL": _invalidate, "ARRIVE": _arrive, "PHASECHK": _poll})(
        op, wave
    )


def _initialise(op: Operation, wave: Wave) -> None:
    """Once for each warp, with a word that the code has put together."""
    op.one_of("64")
    leaders = leaders_of(wave.mask)
    lanes, addresses = np.flatnonzero(leaders), wave.full(next_address(op, wave))[leaders]
    places = wave.shared.locate_own(lanes, addresses, 8)
    words = [wave.full(word)[leaders] for word in op.words(op.take(), 2)]
    wave.meet(wave.mask)
    if wave.watch and len(lanes):
        wave.watch.store(Touch(op.instruction, wave.shared, lanes, places, 8, WRITE), words)
    old = np.zeros((len(leaders), 1), U64)
    old[lanes // WARP_SIZE, 0] = wave.shared.load(places, U64)
    for place, word in zip(places.tolist(), np.asarray(join_words([*words])).tolist(), strict=True):
        wave.mbarriers.initialise(place, word)
    wave.meet(wave.mask)
    op.write(old)


def _invalidate(op: Operation, wave: Wave) -> None:
    """The others concern the unit's cache, such as after a plain store has set one up."""
    if op.one_of("IV", "WB", "IVALL", "WBALL") != "IV":
        return op.sources.clear()
    lanes = np.flatnonzero(wave.mask)
    places = wave.shared.locate_own(lanes, wave.active(next_address(op, wave)), 8)
    if wave.watch:
        touch = Touch(op.instruction, wave.shared, lanes, places, 8, WRITE)
        wave.watch.mark_written(touch, is_written=False)


def _arrive(op: Operation, wave: Wave) -> None:
    """The threads of a warp arrive together, and all get the high word as it was before them."""
    op.one_of("TRANS64")
    kind, leaves = op.one_of("RED", "TMASK", default=""), op.flag("OPTOUT")
    amounts = op.choice(_ARRIVALS, _ARRIVALS[""])
    lanes, addresses = np.flatnonzero(wave.mask), wave.active(next_address(op, wave))
    places = find_mbarriers(op, wave, lanes, addresses, is_remote=kind == "RED")
    values = wave.active(op.bits()).astype(np.int64)
    arrivals, sizes = (constant + factor * values for constant, factor in amounts)
    old = np.zeros(len(lanes), U64)
    warps, knowledge = wave.watch.clocks.publish(wave.mask) if wave.watch else (lanes, None)
    for key, group in _groups(lanes // WARP_SIZE << 32 | places):
        place, lane = int(places[group[0]]), int(lanes[group[0]])
        if knowledge:  # warp by warp, since a phase may complete before the last of them
            row = int(warps.searchsorted(key >> 32))
            wave.mbarriers.gather(place, knowledge.at(slice(row, row + 1)))
        old[group] = wave.mbarriers.arrive(
            place, int(arrivals[group].sum()), int(sizes[group].sum()), lane, leaves
        )
    words = wave.scatter(old)
    if kind == "RED":
        op.discard_results()
    else:
        op.write(words >> 32 << 32 | ballot(wave.mask) * (kind == "TMASK"))


def _poll(op: Operation, wave: Wave) -> None:
    """True once the phase with the parity in the operand's top bit is complete."""
    op.one_of("TRANS64")
    op.ignore("TRYWAIT")
    lanes, addresses = np.flatnonzero(wave.mask), wave.active(next_address(op, wave))
    places = find_mbarriers(op, wave, lanes, addresses, is_remote=False)
    parities, is_done = wave.active(op.bits()) >> 31, np.zeros(len(lanes), bool)
    for key, group in _groups(places * 2 + parities):
        place, parity = divmod(key, 2)
        is_done[group] = wave.mbarriers.poll(place, parity) != parity
    _acquire_from(wave, lanes[is_done], places[is_done])
    done = wave.scatter(is_done)
    op.write_predicate(done)
    if is_done.all():
        wave.mbarriers.stuck_at = None if len(lanes) else wave.mbarriers.stuck_at
        return
    wave.shares_turn = True
    holds_up = (wave.mask & ~done).any(axis=1) & (wave.warps.state == READY).any(axis=1)
    if holds_up.any():
        wave.warps.give_way(wave.running & holds_up[:, None])


@COLLECTIVE.of("ARRIVES")
def arrive_after_copies(op: Operation, wave: Wave) -> None:
    """Each thread's LDGSTS copies so far count as one arrival, or as one byte."""
    op.ignore("LDGSTSBAR", "64")
    is_arrival = op.one_of("ARVCNT", "TRANSCNT") == "ARVCNT"
    lanes = np.flatnonzero(wave.mask)
    places = find_mbarriers(op, wave, lanes, wave.active(next_address(op, wave)), is_remote=False)
    release_to(wave, lanes, places)
    for place, group in _groups(places):
        threads = np.zeros(wave.shape, bool)
        threads.flat[lanes[group]] = True
        wave.copies.land(threads, agent=wave.mbarriers.agent(place))
        transfer = Transfer(int(lanes[group[0]]), lambda: None, [], 0 if is_arrival else len(group))
        wave.mbarriers.start([(place, transfer)], len(group) if is_arrival else 0)


@COLLECTIVE.of("STAS", "REDAS")
def store_and_count(op: Operation, wave: Wave) -> None:
    """To any block of the cluster. The high word of the address is that of the mbarrier."""
    is_store = op.instruction.mnemonic == "STAS"
    update = None if is_store else op.choice(INTEGER_UPDATES)
    dtype = np.dtype(U32 if is_store else op.choice(INTEGER_TYPES, U32))
    size = op.choice(SIZES, 4) if is_store else dtype.itemsize
    lanes, addresses = np.flatnonzero(wave.mask), wave.active(next_address(op, wave))
    words = [wave.active(word) for word in op.words(op.take(), size // 4)]
    is_apart = (addresses ^ addresses >> 32) >> RANK_SHIFT & 0xFF != 0
    refuse_where(is_apart, lanes, addresses & 0xFFFFFFFF, size, "not in its mbarrier's block")
    places = wave.shared.locate(lanes, addresses & 0xFFFFFFFF, size)
    mbarriers = find_mbarriers(op, wave, lanes, addresses >> 32)
    release_to(wave, lanes, mbarriers)
    touch = Touch(op.instruction, wave.shared, lanes, places, size, WRITE if is_store else UPDATE)
    for place, group in _groups(mbarriers):
        values = [word[group] for word in words]
        land: Callable[[], object] = partial(store_words, wave.shared, places[group], size, values)
        if update:
            operands = [np.asarray(join_words([*values])).view(dtype)]
            land = partial(apply_in_turn, wave.shared, places[group], update, operands)
        transfer = Transfer(int(lanes[group[0]]), land, [touch.at(group)], size * len(group))
        wave.mbarriers.start([(place, transfer)])
