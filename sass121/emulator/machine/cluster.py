"""The cluster's barrier, a block's pool of registers, and dependent launches."""

import numpy as np

from sass121.emulator.memory import Array
from sass121.emulator.operation import Operation
from sass121.emulator.registers import Fault, Name
from sass121.emulator.warps import EXITED, WARP_SIZE
from sass121.emulator.wave import COLLECTIVE, FLOW, Wave
from sass121.fp.lanes import U32, constant

# No operand names these: how often a thread has arrived at the cluster's barrier, and passed it.
_ARRIVED, _PASSED = ("cluster", 0), ("cluster", 1)
_REGISTER_UNIT = 8


def _count(wave: Wave, name: Name) -> Array:
    return wave.full(wave.values.setdefault(name, constant(0, U32)))


def _cluster_of(wave: Wave, warps: Array) -> Array:
    clusters: Array = wave.block_index[warps, 0] // wave.geometry.ranks
    return clusters


@COLLECTIVE.of("UCGABAR_ARV")
def arrive(op: Operation, wave: Wave) -> None:
    arrived = _count(wave, _ARRIVED)
    if (early := wave.mask & (arrived != _count(wave, _PASSED))).any():
        raise Fault(
            "it arrives again without a wait for the cluster's barrier", int(early.argmax())
        )
    wave.write(_ARRIVED, arrived + 1, wave.mask)
    for parity in (0, 1):
        if wave.watch and (threads := wave.mask & (arrived % 2 == parity)).any():
            nothing = wave.watch.clocks.nothing(len(wave.blocks) // wave.geometry.ranks)
            warps, knowledge = wave.watch.clocks.publish(threads)
            wave.cluster_arrivals.setdefault(parity, nothing).absorb(
                _cluster_of(wave, warps), knowledge
            )


@FLOW.of("UCGABAR_WAIT")
def wait(op: Operation, wave: Wave) -> None:
    """Threads that have exited count as arrived."""
    passed, cluster_lanes = _count(wave, _PASSED), wave.geometry.ranks * wave.geometry.block_lanes
    arrived = np.where(wave.warps.state == EXITED, 0xFFFFFFFF, _count(wave, _ARRIVED))
    least = arrived.reshape(-1, cluster_lanes).min(axis=1).repeat(cluster_lanes // WARP_SIZE)
    passing = wave.mask & (least[:, None] > passed)
    wave.write(_PASSED, passed + 1, passing)
    for parity, arrivals in wave.cluster_arrivals.items():
        threads = passing & (passed % 2 == parity)
        if wave.watch and len(warps := np.flatnonzero(threads.any(axis=1))):
            wave.watch.clocks.acquire(warps, threads[warps], arrivals.at(_cluster_of(wave, warps)))
    if (held := wave.mask & ~passing).any():
        wave.warps.retry(held, op.instruction.address)
        wave.shares_turn = True


@FLOW.of("USETMAXREG")
def set_register_budget(op: Operation, wave: Wave) -> None:
    """A warp can take only the registers that others of its block have given up."""
    op.one_of("CTAPOOL")
    grows = op.one_of("DEALLOC", "TRY_ALLOC") == "TRY_ALLOC"
    wanted, declared = wave.full(op.bits())[:, 0].astype(int), wave.grid.kernel.registers or 0
    start = declared + -declared % _REGISTER_UNIT
    if wave.budgets is None:
        wave.budgets = np.full(len(wave.mask), start)
    by_block, is_granted = wave.warps.by_block(wave.budgets), np.zeros((len(wave.mask), 1), bool)
    for warp in np.flatnonzero(wave.mask.any(axis=1)).tolist():
        change = wanted[warp] - wave.budgets[warp]
        if wanted[warp] % _REGISTER_UNIT or (change < 0 if grows else change > 0):
            reason = (
                f"a warp with {wave.budgets[warp]} registers cannot {'grow' if grows else 'shrink'}"
            )
            raise Fault(f"{reason} to {wanted[warp]}", warp * WARP_SIZE)
        is_granted[warp] = change <= (start - by_block[wave.block_index[warp, 0]]).sum()
        wave.budgets[warp] += change * is_granted[warp, 0]
    wave.shares_turn |= bool((wave.mask & ~is_granted).any())
    op.write_predicate(is_granted)


@COLLECTIVE.of("ACQBULK", "PREEXIT", "ACQSHMINIT")
def order_launches(op: Operation, wave: Wave) -> None:
    """A launch here starts after the one before it has ended."""
