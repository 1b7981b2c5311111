"""Reads of registers that were never written.

Hand-written code is told at the read. Compiled code moves and selects such values on purpose, so
there they are followed, and reported only where they reach global memory, an address or a branch.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sass121.codec import Instruction
from sass121.codec.instruction import Operand
from sass121.emulator.checks.findings import Findings
from sass121.emulator.memory import Array
from sass121.emulator.operation import Operation
from sass121.emulator.registers import PREDICATE_FILES, Name
from sass121.emulator.source import Source
from sass121.emulator.warps import ballot

if TYPE_CHECKING:
    from sass121.emulator.wave import Wave

_ALL = np.uint32(0xFFFFFFFF)
_FILES = ("R", "UR", *PREDICATE_FILES)
_STORED_BITS = {"U8": 0xFF, "S8": 0xFF, "U16": 0xFFFF, "S16": 0xFFFF}
# A source of these may play no part in the result.
_SELECTING = ("SEL", "USEL", "FSEL", "PRMT", "UPRMT", "LOP3", "ULOP3", "PLOP3", "UPLOP3", "SHFL")
# These give one result for most values, so flipping and clearing a source may show nothing.
_LIMITING = re.compile(r"MNMX|SET|F2I|SAT|RELU")
_EXTREMES = np.array([0x7B7B7B7B, 0xFBFBFBFB, 0x80808080], np.uint32)  # in every type
_COMPARING = re.compile(r"U?[IFD]SETP?")
_RELATION = re.compile(r"(EQ|NE|LT|LE|GT|GE)U?|NUM|NAN")


class Unknown(NamedTuple):
    """The part of a register that comes from something never written."""

    threads: Array  # a mask for each warp
    bits: Array | None = None  # for each lane; None for all
    origin: str | None = None  # None if it is the register itself


_KNOWN = Unknown(np.zeros((1, 1), np.uint32))


class _Uses(NamedTuple):
    guard: list[Name]
    reads: list[Name]
    computes: bool  # it only turns registers into registers


def _names(*operands: Operand) -> list[Name]:
    registers = (r for operand in operands for r in operand.registers if r.file in _FILES)
    read = (r for r in registers if r.is_read and not r.is_constant)
    return list(dict.fromkeys((r.file, r.number + n) for r in read for n in range(r.span)))


def _uses(instruction: Instruction, changes_flow: bool, is_compiled: bool) -> _Uses:
    operands = instruction.operands
    has_address = any(o.kind == "address" or (o.kind == "constant" and _names(o)) for o in operands)
    has_result = any(r.is_written and r.file in _FILES for o in operands for r in o.registers)
    if "spill" in instruction.flow_traits or (is_compiled and instruction.mnemonic == "STS"):
        operands = tuple(operand for operand in operands if operand.kind == "address")
    computes = has_result and not has_address and not changes_flow
    return _Uses(_names(instruction.guard), _names(*operands), computes)


def _deaths(source: Source) -> dict[int, dict[Name, bool]]:
    """Where a name is last used, its registers become unwritten for the next name to get them.

    By address: each such register, and whether another name may take it there.
    """
    users: dict[Name, list[Sequence[int]]] = defaultdict(list)
    for named in source.registers:
        for part in range(named.span if named.file in ("R", "P") else 0):
            users[named.file, named.number + part].append(named.addresses)
    deaths: dict[int, dict[Name, bool]] = defaultdict(dict)
    for name, extents in users.items():
        for last in (extent[-1] for extent in extents):
            deaths[last][name] = any(last in other and last != other[-1] for other in extents)
    return deaths


class Unwritten:
    def __init__(self, wave: "Wave", findings: Findings) -> None:
        self._wave, self._findings = wave, findings
        self._is_compiled = wave.grid.image.is_compiled
        self._unknown: dict[Name, Unknown] = {}
        self._uses: dict[int, _Uses] = {}
        self._deaths = _deaths(wave.grid.image.source)
        self._loaded: tuple[list[Array], str] | None = None
        self._nothing_known = Unknown(np.full((len(wave.mask), 1), _ALL))

    def written(self, name: Name) -> Array:
        """The lanes that have written a register."""
        unknown = self._of(name)
        return self._wave.full(
            not unknown or bool(unknown.origin) or self._bits(name, unknown) == 0
        )

    def loaded(self, instruction: Instruction, lanes: Array, bits: list[Array], what: str) -> None:
        """A load has given these lanes unwritten bits: an array for each word."""
        if not self._is_compiled:
            return self._report(
                instruction, int(lanes[0]), f"it reads {what}, which was never written"
            )
        words = [np.zeros(self._wave.shape, np.uint32) for _ in bits]
        for word, part in zip(words, bits, strict=True):
            word.flat[lanes] = part
        self._loaded = words, self._origin(instruction, what)

    def stored(self, instruction: Instruction, lanes: Array) -> list[Array] | None:
        """The unwritten bits that an STS of compiled code passes on: an array for each word."""
        names = _names(instruction.operands[-1])
        is_followed = self._is_compiled and instruction.mnemonic == "STS"
        if not (is_followed and self._among(names, self._wave.mask)):
            return None
        bits = (self._bits(name, self._of(name) or _KNOWN) for name in names)
        return [self._wave.full(word).flat[lanes] for word in bits]

    def watch(
        self,
        op: Operation,
        meaning: Callable[[Operation], None],
        changes_flow: bool,
        is_whole: bool,
    ) -> None:
        """Runs the meaning, up to its commit. `is_whole` says that all live threads take part."""
        wave, instruction = self._wave, op.instruction
        if instruction.address not in self._uses:
            self._uses[instruction.address] = _uses(instruction, changes_flow, self._is_compiled)
        uses = self._uses[instruction.address]
        guard, sources = self._among(uses.guard, wave.running), self._among(uses.reads, wave.mask)
        if guard and not (uses.computes and self._is_compiled):
            self._report_use(instruction, guard, wave.running)
        is_followed = uses.computes and (self._is_compiled or instruction.mnemonic in _SELECTING)
        if sources and not is_followed:
            self._report_use(instruction, sources, wave.mask)
        self._loaded = None
        meaning(op)
        results: list[Array] = []
        origin = None
        if self._loaded:
            results, origin = self._spread_load(op), self._loaded[1]
        elif is_followed and (guard or sources):
            results = self._differences(op, meaning, sources)
            name, unknown = next(iter((sources or guard).items()))
            origin = unknown.origin or self._origin(instruction, f"{name[0]}{name[1]}")
            if not self._is_compiled:
                self._report_use(instruction, sources, wave.full(np.any(results, axis=0)))
                results, guard = [], {}
        deaths = {} if changes_flow else self._deaths.get(instruction.address, {})
        self._forget(name for name, is_reused in deaths.items() if is_reused)
        for number, (name, _) in enumerate(op.writes):
            self._note_write(name, results[number] if results else None, origin, is_whole)
            for unknown in guard.values() if is_followed else ():  # it may or may not have run
                threads = unknown.threads & ballot(wave.running)
                self._unknown[name] = Unknown(threads | self._threads(name), None, origin)
        self._forget(name for name, is_reused in deaths.items() if not is_reused)

    def _threads(self, name: Name) -> Array:
        return self._unknown.get(name, _KNOWN).threads

    def _forget(self, names: Iterable[Name]) -> None:
        for name in names:
            self._unknown[name] = Unknown(self._threads(name) | ballot(self._wave.running))

    def _of(self, name: Name) -> Unknown | None:
        return self._unknown.get(name) if name in self._wave.values else self._nothing_known

    def _among(self, names: list[Name], threads: Array) -> dict[Name, Unknown]:
        """Those of these registers that are unknown in any of these threads."""
        suspects = {name: unknown for name in names if (unknown := self._of(name))}
        if not suspects:
            return suspects
        present = ballot(threads)
        return {name: it for name, it in suspects.items() if (it.threads & present).any()}

    def _bits(self, name: Name, unknown: Unknown) -> Array:
        flags = np.unpackbits(unknown.threads.view(np.uint8), axis=1, bitorder="little")
        return np.where(flags, _ALL if unknown.bits is None else unknown.bits, 0)

    def _differences(
        self, op: Operation, meaning: Callable[[Operation], None], sources: dict[Name, Unknown]
    ) -> list[Array]:
        """The bits of each result that other values of the unknown bits would change."""
        wave, values = self._wave, self._wave.values
        results = [np.zeros(wave.shape, np.uint32) for _ in op.writes]
        for instruction, altered, lanes in self._trials(op.instruction, sources) if sources else ():
            trial, wave.values = Operation(instruction, wave), values | altered
            try:
                meaning(trial)
            finally:
                wave.values = values
            for result, (_, real), (_, other) in zip(results, op.writes, trial.writes, strict=True):
                result |= (np.asarray(real) ^ np.asarray(other)).astype(np.uint32) * lanes
        return results

    def _trials(
        self, instruction: Instruction, sources: dict[Name, Unknown]
    ) -> Iterator[tuple[Instruction, dict[Name, Array], Array]]:
        """What else could have happened: an instruction, its sources, and in which lanes."""
        wave, parts = self._wave, {}
        for name, unknown in sources.items():
            value = np.asarray(wave.read(name))
            bits = self._bits(name, unknown).astype(value.dtype)
            parts[name] = value, bits[:, :1] if name[0] in ("UR", "UP") else bits
        yield instruction, {n: value ^ bits for n, (value, bits) in parts.items()}, wave.mask
        yield instruction, {n: value & ~bits for n, (value, bits) in parts.items()}, wave.mask
        numbers = {name: part for name, part in parts.items() if name[0] not in PREDICATE_FILES}
        modifiers = instruction.modifiers
        if not numbers:
            return
        if _COMPARING.fullmatch(instruction.mnemonic) and any(map(_RELATION.fullmatch, modifiers)):
            lanes = wave.mask & np.any([wave.full(bits) for _, bits in numbers.values()], axis=0)
            for outcome in "FT":  # the relations that never and always hold
                forced = tuple(outcome if _RELATION.fullmatch(name) else name for name in modifiers)
                yield instruction._replace(modifiers=forced), {}, lanes
        elif any(map(_LIMITING.search, (instruction.mnemonic, *modifiers))):
            for fill in _EXTREMES:
                filled = {n: value & ~bits | fill & bits for n, (value, bits) in numbers.items()}
                yield instruction, filled, wave.mask

    def _spread_load(self, op: Operation) -> list[Array]:
        assert self._loaded
        words = self._loaded[0]
        if op.instruction.mnemonic == "LDSM" or len(words) != len(op.writes):  # across the warp
            is_touched = np.any(words, axis=0).any(axis=1, keepdims=True)
            return [self._wave.full(is_touched * _ALL)] * len(op.writes)
        return words

    def _note_write(
        self, name: Name, bits: Array | None, origin: str | None, is_whole: bool
    ) -> None:
        old = None if is_whole else self._of(name)
        if old is None and bits is None:
            self._unknown.pop(name, None)
            return
        mask, old = self._wave.mask, old or _KNOWN
        written, unknown = ballot(mask), np.uint32(0) if bits is None else ballot(bits != 0)
        if name[0] in ("UR", "UP"):
            written, unknown, bits = (written != 0) * _ALL, (unknown != 0) * _ALL, None
        threads = old.threads & ~written | unknown & written
        if not threads.any():
            self._unknown.pop(name, None)
        elif not np.any(unknown):
            self._unknown[name] = old._replace(threads=threads)
        else:
            kept = _ALL if old.bits is None else old.bits
            self._unknown[name] = Unknown(
                threads, None if bits is None else np.where(mask, bits, kept), origin
            )

    def _origin(self, instruction: Instruction, what: str) -> str:
        place = self._wave.grid.image.describe(instruction.address)
        return f"a value from {what}, which was never written, and is read at {place}"

    def _report_use(
        self, instruction: Instruction, sources: dict[Name, Unknown], threads: Array
    ) -> None:
        narrow = [_STORED_BITS[name] for name in instruction.modifiers if name in _STORED_BITS]
        stored = (
            _names(instruction.operands[-1]) if narrow and instruction.mnemonic[:2] == "ST" else []
        )
        for name, unknown in sources.items():
            is_used = threads & (
                self._bits(name, unknown) & (narrow[0] if name in stored else _ALL) != 0
            )
            if instruction.mnemonic == "SHFL" and not is_used.any():
                is_used = threads  # they read another thread's register
            if is_used.any():
                spelled = self._wave.grid.image.source.spell(name, instruction.address)
                itself = f"it reads {spelled}, which was never written"
                reason = f"{spelled} holds {unknown.origin}" if unknown.origin else itself
                return self._report(instruction, int(is_used.argmax()), reason)

    def _report(self, instruction: Instruction, lane: int, reason: str) -> None:
        self._findings.add("unwritten", instruction.address, self._wave.first_lane + lane, reason)
