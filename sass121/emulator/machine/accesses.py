"""Loads, stores and fences. Every access is seen by all threads at once, and told to the checks."""

from collections.abc import Iterator

import numpy as np

from sass121.emulator.checks.accesses import scope_of
from sass121.emulator.checks.races import Touch
from sass121.emulator.checks.shadow import READ, WRITE, Access
from sass121.emulator.meanings.packed import INTEGERS
from sass121.emulator.memory import (
    LOCAL_WINDOW,
    RANK_SHIFT,
    SHARED_WINDOW,
    Array,
    GlobalMemory,
    SharedMemory,
    Space,
    load_words,
    store_words,
)
from sass121.emulator.operation import Operation
from sass121.emulator.registers import Fault
from sass121.emulator.wave import COLLECTIVE, Wave
from sass121.fp.lanes import U32, Lanes

SIZES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "32": 4, "64": 8, "128": 16, "256": 32}
_SCOPES = ("CTA", "SM", "VC", "GPU", "SYS")
_ORDERINGS = ("CONSTANT", "STRONG", "MMIO", "PRIVATE", *_SCOPES)
_CACHING = ("EF", "EL", "LU", "EU", "NA", "EFL2", "ENL2", "ELL2", "LTC64B", "LTC128B", "LTC256B")
HINTS = ("E", *_ORDERINGS, *_CACHING)  # modifiers that change no result of a thread on its own
_SPACES = {
    **dict.fromkeys(("LDG", "STG", "ATOMG", "REDG", "LDGSTS"), "G"),
    **dict.fromkeys(("LDS", "STS", "ATOMS", "LDSM", "STSM"), "S"),
    **dict.fromkeys(("LDL", "STL"), "L"),
}
_WINDOWS = {"S": SHARED_WINDOW, "D": SHARED_WINDOW, "L": LOCAL_WINDOW}


def next_address(op: Operation, wave: Wave) -> Array:
    op.ignore(*HINTS)
    operand = op.take()
    registers = operand.registers
    if operand.kind != "address":
        raise op.refusal(operand)
    if operand.name == "desc":
        descriptor, registers = registers[0], registers[1:]
        if not descriptor.is_constant and ("UR", descriptor.number) not in wave.values:
            raise Fault(f"the descriptor in UR{descriptor.number} was never loaded")
    return wave.address(operand, registers)


def _is_in(space: str, addresses: Array) -> Array:
    """Of generic addresses."""
    if space == "G":
        return ~(_is_in("S", addresses) | _is_in("L", addresses))
    return np.asarray(addresses >> 32 == _WINDOWS[space])


def reach(
    op: Operation, wave: Wave, addresses: Array, size: int, threads: Array
) -> Iterator[tuple[Space, Array, Array]]:
    """Each space that the threads access, with those that do and the places in its data."""
    spaces = {"G": wave.grid.memory, "S": wave.shared, "L": wave.local}
    fixed, addresses = _SPACES.get(op.instruction.mnemonic), wave.full(addresses)
    for name in fixed or spaces:
        chosen = threads if fixed else threads & _is_in(name, addresses)
        if chosen.any():
            offsets = addresses[chosen] if name == "G" else addresses[chosen] & 0xFFFFFFFF
            locate = wave.shared.locate_own if fixed == "S" else spaces[name].locate
            yield spaces[name], chosen, locate(np.flatnonzero(chosen), offsets, size)


def touch_of(
    op: Operation, space: Space, threads: Array, places: Array, size: int, access: Access
) -> Touch | None:
    """None for a thread's own stack, where nothing can race."""
    if not isinstance(space, GlobalMemory | SharedMemory):
        return None
    touch = Touch(op.instruction, space, np.flatnonzero(threads), places, size, access)
    if access.writes and isinstance(space, GlobalMemory):
        space.refuse_read_only(touch.lanes, places)
    return touch


def load_all(op: Operation, wave: Wave, addresses: Array, size: int, threads: Array) -> Array:
    """A row of lanes for each word."""
    words = np.zeros((max(size // 4, 1), *wave.shape), U32)
    for space, chosen, places in reach(op, wave, addresses, size, threads):
        if wave.watch and (touch := touch_of(op, space, chosen, places, size, READ)):
            wave.watch.load(touch)
        for lanes, loaded in zip(words, load_words(space, places, size), strict=True):
            lanes[chosen] = loaded
    return words


def store_at(
    op: Operation,
    wave: Wave,
    space: Space,
    threads: Array,
    places: Array,
    size: int,
    words: list[Array],
) -> None:
    """Stores to what `reach` gave. Each word has a value for each of the threads."""
    if (touch := touch_of(op, space, threads, places, size, WRITE)) and wave.watch:
        wave.watch.store(touch, words)
    store_words(space, places, size, words)


def write_loaded(op: Operation, type: str, words: list[Lanes]) -> None:
    if type in ("S8", "S16"):
        words = [INTEGERS[type].extend(words[0]).astype(U32)]
    for start in reversed(range(0, len(words), 4)):  # of 256 bits, the high half comes first
        op.write_words(words[start : start + 4])


@COLLECTIVE.of("LD", "LDG", "LDS", "LDL")
def load(op: Operation, wave: Wave) -> None:
    type = op.one_of(*SIZES, default="32")
    write_loaded(op, type, [*load_all(op, wave, next_address(op, wave), SIZES[type], wave.mask)])


@COLLECTIVE.of("LDC", "LDCU", "ULDC")
def load_constant(op: Operation, wave: Wave) -> None:
    type = op.one_of(*SIZES, default="32")
    write_loaded(op, type, wave.read_constant(op.take(), SIZES[type]))


@COLLECTIVE.of("ST", "STG", "STS", "STL")
def store(op: Operation, wave: Wave) -> None:
    size, addresses = op.choice(SIZES, 4), next_address(op, wave)
    count = min(max(size // 4, 1), 4)
    words = [word for _ in range(0, size, 16) for word in op.words(op.take(), count)]
    for space, chosen, places in reach(op, wave, addresses, size, wave.mask):
        store_at(op, wave, space, chosen, places, size, [wave.full(word)[chosen] for word in words])


@COLLECTIVE.of("QSPC")
def query_space(op: Operation, wave: Wave) -> None:
    """`D` is the cluster's shared memory, and `S` the block's own."""
    space, addresses = op.one_of("G", "S", "D", "L"), next_address(op, wave)
    is_own = (addresses >> RANK_SHIFT & 0xFF) == wave.block_index % wave.geometry.ranks
    op.write_predicate(np.asarray(_is_in(space, addresses) & (is_own | (space != "S"))))
    op.discard_results()


@COLLECTIVE.of("MEMBAR")
def fence(op: Operation, wave: Wave) -> None:
    op.ignore("ALL", "SC", *_SCOPES)
    if wave.watch and wave.mask.any():
        wave.watch.races.fences.fence(wave.mask, scope_of(op.instruction))


@COLLECTIVE.of("FENCE")
def fence_proxy(op: Operation, wave: Wave) -> None:
    """Between a thread's own accesses and those of the copy engine."""
    op.ignore("VIEW", "ASYNC")
    if op.one_of("S", "G") == "S" and wave.watch and wave.mask.any():
        wave.watch.races.fence_proxy(wave.mask)


@COLLECTIVE.of("CCTL")
def control_cache(op: Operation, wave: Wave) -> None:
    """Only what leaves memory as it is: prefetches, and invalidation of L1 and of constants."""
    if op.flag("C"):
        op.ignore("E", "LDC", "LDCU", "IV", "IVALL", "DEEP")
        op.sources.clear()
    elif op.one_of("IVALL", "PF1", "PF2") != "IVALL":
        next_address(op, wave)
    elif wave.watch:
        wave.watch.races.invalidate_cache(wave.mask)


@COLLECTIVE.of("ERRBAR", "CGAERRBAR")
def wait_for_errors(op: Operation, wave: Wave) -> None:
    """The emulator reports each at once."""


@COLLECTIVE.of("LDGSTS")
def start_copy(op: Operation, wave: Wave) -> None:
    """Where the predicate is false, it reads nothing and writes zeros.

    With `.ZFILL`, the low bits of the source say how many bytes at the end are zeros.
    """
    op.ignore("BYPASS")
    size, target, source = op.choice(SIZES, 4), next_address(op, wave), next_address(op, wave)
    reading = np.asarray(wave.mask & op.predicate(True))
    zeros = source % size if op.flag("ZFILL") else np.uint64(0)
    words = load_all(op, wave, source, size, reading & (zeros == 0))
    for byte in range(size - 1 if zeros.any() else 0):
        threads = reading & (zeros > 0) & (byte < size - zeros)
        words[byte // 4] |= load_all(op, wave, source - zeros + byte, 1, threads)[0] << byte % 4 * 8
    lanes = np.flatnonzero(wave.mask)
    places = wave.shared.locate_own(lanes, wave.active(target) & 0xFFFFFFFF, size)
    touch = Touch(op.instruction, wave.shared, lanes, places, size, WRITE)
    wave.copies.start(touch, words[:, wave.mask])


@COLLECTIVE.of("LDGDEPBAR")
def close_group_of_copies(op: Operation, wave: Wave) -> None:
    wave.copies.close_group(wave.mask, op.instruction.control.write_scoreboard)


@COLLECTIVE.of("DEPBAR")
def wait_for_scoreboards(op: Operation, wave: Wave) -> None:
    """Only copies are still under way; `check` has shown that registers are waited for."""
    if op.flag("LE"):
        wave.copies.wait(wave.mask, 1 << op.take().registers[0].number, op.immediate())
    wave.copies.wait(wave.mask, op.immediate())
