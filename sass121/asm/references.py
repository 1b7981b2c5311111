"""Finds the instructions that hold an address in their own section of code."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, lru_cache

from sass121.bits import WORD_BYTES
from sass121.codec import Codec, Instruction
from sass121.errors import InstructionError

# These add a register to a base. nvdisasm prints the base as a distance from the next word.
BASED_BRANCHES = ("BRX", "BRXU")
_ABSOLUTE_JUMPS = ("JMP", "JMX", "JMXU")
FLOW_MNEMONICS = frozenset(("CALL", "RET", "LEPC", *BASED_BRANCHES, *_ABSOLUTE_JUMPS))
_FLOW_OPCODE_MASK, _FLOW_OPCODES = 0x1E0, 0x140  # where all known control flow lies
_LONGEST_TRACE = 400


@dataclass
class References:
    """Each maps, or lists, the indices of instructions."""

    targets: dict[int, int] = field(default_factory=dict)  # relative operands
    return_addresses: dict[int, int] = field(default_factory=dict)  # immediates of MOV
    based: list[int] = field(default_factory=list)  # a register plus the section's start
    indirect_branches: list[int] = field(default_factory=list)
    indirect_calls: list[int] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)  # what could not follow moved code


class _Use(Enum):
    REACHES_RET = auto()
    REACHES_CALL = auto()
    UNCLEAR = auto()
    CONSTANT = auto()


def may_hold_address(word: int, codec: Codec) -> bool:
    if word & _FLOW_OPCODE_MASK == _FLOW_OPCODES:
        mnemonic, distance = _flow_of(word, codec)
        return distance is not None or mnemonic is None or mnemonic in FLOW_MNEMONICS
    return codec.target_of(word, 0) is not None


@lru_cache(maxsize=1 << 16)
def _flow_of(word: int, codec: Codec) -> tuple[str | None, int | None]:
    """The mnemonic, and the distance to the target."""
    return codec.mnemonic_of(word), codec.target_of(word, 0)


def find_references(
    words: Sequence[int],
    candidates: Collection[int],
    codec: Codec,
    relocated: Collection[int] = (),
    relocated_returns: Collection[int] = (),
) -> References:
    """`candidates` are the indices of the words that `may_hold_address`.

    A relocation fills in the words at the addresses `relocated`, and some with `relocated_returns`.
    """
    finder = _Finder(words, codec)
    for index in candidates:
        if index * WORD_BYTES not in relocated:
            finder.classify(index)
    for call in finder.calls if finder.returns else ():
        if (call + 1) * WORD_BYTES not in relocated_returns:
            finder.find_return_address(call)
    return finder.found


class _Finder:
    def __init__(self, words: Sequence[int], codec: Codec) -> None:
        self.words, self.codec = words, codec
        self.found = References()
        self.calls: list[int] = []
        self.returns: list[int] = []

    def classify(self, index: int) -> None:
        mnemonic, distance = _flow_of(self.words[index], self.codec)
        if mnemonic is None or mnemonic in FLOW_MNEMONICS or distance is None:
            self._classify_flow(index)
        else:
            self._add_target(index, index * WORD_BYTES + distance)

    def find_return_address(self, call: int) -> None:
        """The caller loads it, or a function with one caller does before each of its RETs."""
        value = (call + 1) * WORD_BYTES
        uses = {load: self._trace(load, call) for load in self._loads_of(value)}
        returned, passed, unclear = (
            [load for load in uses if uses[load] is use]
            for use in (_Use.REACHES_RET, _Use.REACHES_CALL, _Use.UNCLEAR)
        )
        doubtful = passed + unclear if returned else passed or unclear
        if returned or len(doubtful) > 1:
            doubtful = [load for load in doubtful if self._written(load) in self._return_registers]
        if len(doubtful) + bool(returned) == 1:
            self.found.return_addresses |= dict.fromkeys(returned + doubtful, value)
        else:
            self._obstacle(call, "it is not clear which MOV loads its return address")

    def _decode(self, index: int) -> Instruction | None:
        try:
            return self.codec.decode(self.words[index], index * WORD_BYTES)
        except InstructionError:
            return None

    def _obstacle(self, index: int, problem: str) -> None:
        name = self.codec.mnemonic_of(self.words[index]) or "word"
        self.found.obstacles.append(f"the {name} at {index * WORD_BYTES:#x}: {problem}")

    def _add_target(self, index: int, target: int) -> None:
        if target % WORD_BYTES or not 0 <= target <= len(self.words) * WORD_BYTES:
            self._obstacle(index, f"its target {target:#x} is no instruction of this function")
        else:
            self.found.targets[index] = target

    def _classify_flow(self, index: int) -> None:
        instruction = self._decode(index)
        if instruction is None:
            return self._obstacle(index, "it is unknown, and may be a branch")
        mnemonic, target = instruction.mnemonic, instruction.target
        if mnemonic in BASED_BRANCHES:
            self.found.indirect_branches.append(index)
            distance = instruction.operands[-1].value
            self._add_base(index, (index + 1) * WORD_BYTES + distance if target is None else target)
        elif mnemonic in _ABSOLUTE_JUMPS or (mnemonic == "LEPC" and target is None):
            self._obstacle(index, "it works with an absolute address")
        elif target is None:
            pass  # CALL.ABS and RET.ABS take whole addresses, from LEPC or a relocation
        elif mnemonic == "RET":
            self.returns.append(index)
            self._add_base(index, target)
        elif mnemonic == "CALL" and any(r.file in ("R", "UR") for r in instruction.registers):
            self.found.indirect_calls.append(index)
            self._add_base(index, target)
        else:
            self._add_target(index, target)
        if mnemonic == "CALL" and target is not None:
            self.calls.append(index)

    def _add_base(self, index: int, base: int) -> None:
        if base == 0:
            self.found.based.append(index)
        else:
            self._obstacle(index, f"it counts from {base:#x}, not from the function's start")

    @cached_property
    def _immediates(self) -> dict[int, list[int]]:
        """By each return address, the words that have it where MOV has its immediate."""
        holders: dict[int, list[int]] = {(call + 1) * WORD_BYTES: [] for call in self.calls}
        for index, word in enumerate(self.words):
            if (value := word >> 32 & 0xFFFFFFFF) in holders:
                holders[value].append(index)
        return holders

    def _loads_of(self, value: int) -> Iterator[int]:
        for index in self._immediates[value]:
            instruction = self._decode(index)
            if instruction and _is_move(instruction) and _integers(instruction)[:1] == [value]:
                yield index

    def _written(self, index: int) -> int | None:
        instruction = self._decode(index)
        return min(_registers(instruction, written=True), default=None) if instruction else None

    def _trace(self, load: int, call: int) -> _Use:
        """Follow a loaded value and its copies until something shows what it is."""
        holders, index = {self._written(load)}, load + 1
        for _ in range(_LONGEST_TRACE):
            instruction = self._decode(index) if 0 <= index < len(self.words) else None
            if instruction is None:
                break
            is_read = not holders.isdisjoint(_registers(instruction, written=False))
            if index == call:
                return _Use.REACHES_CALL
            if instruction.mnemonic == "RET" and is_read:
                return _Use.REACHES_RET
            if is_read and not _is_move(instruction):
                return _Use.UNCLEAR if instruction.mnemonic == "STL" else _Use.CONSTANT
            is_certain = _is_unguarded(instruction)
            if is_read:
                holders |= _registers(instruction, written=True)
            elif is_certain:
                holders -= _registers(instruction, written=True)
            if not holders:
                return _Use.CONSTANT
            if is_certain and instruction.mnemonic in ("EXIT", "RET", *BASED_BRANCHES):
                break
            is_jump = (
                is_certain and instruction.mnemonic == "BRA" and _has_no_condition(instruction)
            )
            index = (instruction.target or 0) // WORD_BYTES if is_jump else index + 1
        return _Use.UNCLEAR

    @cached_property
    def _return_registers(self) -> set[int]:
        """Those that RET reads, and those from which they were copied on the way there."""
        found: set[int] = set()
        for end in self.returns:
            wanted: set[int] = set()
            for index in range(end, max(end - _LONGEST_TRACE, -1), -1):
                instruction = self._decode(index)
                if instruction is None or (index < end and instruction.mnemonic == "RET"):
                    break
                written = _registers(instruction, written=True)
                if index == end or (_is_move(instruction) and written & wanted):
                    low_half = sorted(_registers(instruction, written=False))[:1]
                    wanted = wanted - written | set(low_half)
                    found |= wanted
                else:
                    wanted -= written
        return found


def _is_move(instruction: Instruction) -> bool:
    return "MOV" in (instruction.mnemonic, *instruction.modifiers)


def _is_unguarded(instruction: Instruction) -> bool:
    guard = instruction.guard
    return not guard.inverted and all(register.is_constant for register in guard.registers)


def _has_no_condition(instruction: Instruction) -> bool:
    return not instruction.registers and not instruction.modifiers


def _integers(instruction: Instruction) -> list[int]:
    return [operand.value for operand in instruction.operands if operand.kind == "integer"]


def _registers(instruction: Instruction, written: bool) -> set[int]:
    return {
        number
        for register in instruction.registers
        if register.file == "R" and (register.is_written if written else register.is_read)
        for number in range(register.number, register.number + register.span)
    }
