"""Loads, stores and fences. Every access is seen by all threads at once."""

from collections.abc import Iterator

import numpy as np

from sass121.emulator.meanings.packed import INTEGERS
from sass121.emulator.memory import LOCAL_WINDOW, SHARED_WINDOW, Array, Space
from sass121.emulator.operation import Operation
from sass121.emulator.registers import Fault
from sass121.emulator.wave import COLLECTIVE, Wave, load_words, store_words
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
_WINDOWS = {"S": SHARED_WINDOW, "L": LOCAL_WINDOW}


def next_address(op: Operation, wave: Wave) -> Array:
    op.ignore(*HINTS)
    operand = op.take()
    registers = operand.registers
    if operand.kind != "address":
        raise op.refusal(operand)
    if operand.text.startswith("desc["):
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
            yield spaces[name], chosen, spaces[name].locate(np.flatnonzero(chosen), offsets, size)


def load_all(op: Operation, wave: Wave, addresses: Array, size: int, threads: Array) -> Array:
    """A row of lanes for each word."""
    words = np.zeros((max(size // 4, 1), *wave.shape), U32)
    for space, chosen, places in reach(op, wave, addresses, size, threads):
        for lanes, loaded in zip(words, load_words(space, places, size), strict=True):
            lanes[chosen] = loaded
    return words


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
        store_words(space, places, size, [wave.full(word)[chosen] for word in words])


@COLLECTIVE.of("QSPC")
def query_space(op: Operation, wave: Wave) -> None:
    op.write_predicate(_is_in(op.one_of("G", "S", "L"), next_address(op, wave)))
    op.discard_results()


@COLLECTIVE.of("MEMBAR")
def fence(op: Operation, wave: Wave) -> None:
    op.ignore("ALL", "SC", *_SCOPES)


@COLLECTIVE.of("CCTL")
def control_cache(op: Operation, wave: Wave) -> None:
    """Only what leaves memory as it is: prefetches, and invalidation of the whole L1."""
    if op.one_of("IVALL", "PF1", "PF2") != "IVALL":
        next_address(op, wave)


@COLLECTIVE.of("ERRBAR", "CGAERRBAR")
def wait_for_errors(op: Operation, wave: Wave) -> None:
    """The emulator reports each at once."""


@COLLECTIVE.of("LDGSTS")
def start_copy(op: Operation, wave: Wave) -> None:
    """Where the predicate is false, it reads nothing and writes zeros."""
    op.ignore("BYPASS")
    size, target, source = op.choice(SIZES, 4), next_address(op, wave), next_address(op, wave)
    words = load_all(op, wave, source, size, np.asarray(wave.mask & op.predicate(True)))
    places = wave.shared.locate(np.flatnonzero(wave.mask), wave.active(target) & 0xFFFFFFFF, size)
    wave.copies.start(wave.mask, places, words[:, wave.mask])


@COLLECTIVE.of("LDGDEPBAR")
def close_group_of_copies(op: Operation, wave: Wave) -> None:
    wave.copies.close_group(wave.mask, op.instruction.control.write_scoreboard)


@COLLECTIVE.of("DEPBAR")
def wait_for_scoreboards(op: Operation, wave: Wave) -> None:
    """Only copies are still under way; `check` has shown that registers are waited for."""
    if op.flag("LE"):
        wave.copies.wait(wave.mask, 1 << op.take().registers[0].number, op.immediate())
    wave.copies.wait(wave.mask, op.immediate())
