"""A kernel as the driver loads it: with the functions that it calls, and its variables placed."""

import struct
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sass121.bits import WORD_BYTES
from sass121.codec import Instruction, get_codec
from sass121.cubin import Cubin, Function, elf
from sass121.cubin.attributes import Attribute, Info
from sass121.cubin.lines import read_lines
from sass121.emulator.memory import ConstantBank, GlobalMemory
from sass121.emulator.registers import EmulationError, Fault, Unmodelled
from sass121.emulator.source import Source
from sass121.errors import InstructionError, SassError

SYSTEM_CODE = 1 << 40  # where the driver's own functions lie

_MAX_VARIABLE_BYTES = 1 << 30
_WHOLE_ADDRESS = (2, 4)  # relocations that store 64 bits: R_CUDA_64 and R_CUDA_G64
# Relocations in code: each piece's first bit in the address, its first bit in the word, its width.
_CODE_FIELDS = {
    56: ((0, 32, 32),),  # R_CUDA_ABS32_LO_32
    57: ((32, 32, 32),),  # R_CUDA_ABS32_HI_32
    75: ((2, 16, 8), (10, 34, 47)),  # R_CUDA_ABS55_16_34
}


class Image:
    """The kernel starts at address 0, and the functions that it refers to follow it."""

    def __init__(
        self, cubin: Cubin, kernel: Function, memory: GlobalMemory, source: Source
    ) -> None:
        self._source, self.target = source, cubin.target
        self.functions: dict[int, Function] = {}  # by address
        self.system_calls: dict[int, str] = {}  # by address
        self.banks = {n: ConstantBank(n, data) for n, data in kernel.constant_banks.items()}
        self._cubin, self._memory = cubin, memory
        self._by_section = dict(zip(cubin.index.parts, cubin.functions, strict=True))
        self._words: list[int] = []
        self._starts: dict[int, int] = {}  # of the sections of code
        self._symbols: dict[int, int | None] = {}
        self._unlinked: dict[int, str] = {}
        self._instructions: dict[int, Instruction] = {}
        self._queue: list[tuple[int, elf.Symbol | None, int]] = []  # section, variable, address
        self._section = next(n for n, f in self._by_section.items() if f.name == kernel.name)
        self._place_code(self._section, kernel)
        for number, section in cubin.index.constants.items():
            for entry, address in self._resolved(section) if number else ():
                is_known = address is not None and entry.type in _WHOLE_ADDRESS
                self.banks[number].define(entry.offset, struct.pack("<Q", address or 0), is_known)
        while self._queue:
            section, variable, start = self._queue.pop()
            if variable:
                self._link_variable(section, variable, start)
            else:
                self._link_code(section, start)

    @cached_property
    def source(self) -> Source:
        """What the caller gave, or else the cubin's line table."""
        if self._source.lines:
            return self._source
        try:
            tables = read_lines(self._cubin.index)
        except SassError:
            tables = {}  # a launch does not need it
        lines = {}
        for section, start in self._starts.items():
            line, size = None, len(self.functions[start].code)
            for offset in range(0, size, WORD_BYTES) if section in tables else ():
                if line := tables[section].get(offset, line):
                    lines[start + offset] = line
        return self._source._replace(lines=lines)

    @cached_property
    def attributes(self) -> dict[int, Attribute]:
        """The kernel's own."""
        index = self._cubin.index
        return {record.id: record for record in index.own_attributes(index.parts[self._section])}

    @cached_property
    def is_compiled(self) -> bool:
        """Whether ptxas made it."""
        notes = (s.data for s in self._cubin.elf.sections if s.name == ".note.nv.tkinfo")
        return not any(b"\0sass121\0" in note for note in notes)

    @cached_property
    def collectives(self) -> frozenset[int]:
        """Where ptxas notes that a warp acts together. `__syncwarp` may be a mere NOP there."""
        index = self._cubin.index
        return frozenset(
            start + offset
            for section, start in self._starts.items()
            for record in index.own_attributes(index.parts[section])
            if record.id == Info.COOP_GROUP_INSTR_OFFSETS
            for offset in record.words
        )

    def instruction(self, address: int) -> Instruction:
        if address not in self._instructions:
            index = address // WORD_BYTES
            if address % WORD_BYTES or not 0 <= index < len(self._words):
                raise Fault("execution left the kernel's code")
            if address in self._unlinked:
                raise Unmodelled(f"the link to {self._unlinked[address]}")
            try:
                decoded = get_codec(self.target.name).decode(self._words[index], address)
            except InstructionError as error:
                raise Fault(str(error)) from None
            self._instructions[address] = decoded
        return self._instructions[address]

    def addresses(self) -> range:
        return range(0, len(self._words) * WORD_BYTES, WORD_BYTES)

    def instructions(self, addresses: range | None = None) -> Iterator[Instruction]:
        """Those that decode."""
        for address in self.addresses() if addresses is None else addresses:
            try:
                yield self.instruction(address)
            except Fault:
                continue

    @cached_property
    def mnemonics(self) -> set[str | None]:
        return set(map(get_codec(self.target.name).mnemonic_of, set(self._words)))

    def describe(self, address: int) -> str:
        """The source line, the function and the text of an instruction, as far as known."""
        start = max((start for start in self.functions if start <= address), default=0)
        line, instruction = self.source.lines.get(address), self._instructions.get(address)
        place = f"{self.functions[start].name} at {address - start:#x}"
        return f"{line}: " * bool(line) + place + (f", `{instruction.text}`" if instruction else "")

    def _place_code(self, section: int, function: Function) -> int:
        if section not in self._starts:
            start = self._starts[section] = len(self._words) * WORD_BYTES
            self.functions[start] = function
            self._words += function.words
            self._queue.append((section, None, start))
        return self._starts[section]

    def _resolved(self, section: int) -> Iterator[tuple[elf.RelocationEntry, int | None]]:
        for entry in self._entries(section):
            yield entry, self._address(entry)

    def _entries(self, section: int) -> Iterator[elf.RelocationEntry]:
        for table in self._cubin.elf.sections:
            if table.type in (elf.REL, elf.RELA) and table.info == section:
                yield from elf.read_relocations(table)

    def _address(self, entry: elf.RelocationEntry) -> int | None:
        if entry.symbol not in self._symbols:
            self._symbols[entry.symbol] = self._place(self._cubin.index.symbol(entry.symbol))
        address = self._symbols[entry.symbol]
        return None if address is None else (address + entry.addend) % 2**64

    def _place(self, symbol: elf.Symbol) -> int | None:
        sections, name = self._cubin.elf.sections, elf.printable(symbol.name)
        if function := self._by_section.get(symbol.section):
            return self._place_code(symbol.section, function) + symbol.value
        if not symbol.section and symbol.kind == elf.FUNCTION_SYMBOL:
            address = SYSTEM_CODE + WORD_BYTES * len(self.system_calls)
            self.system_calls[address] = name
            return address
        home = sections[symbol.section if symbol.section < len(sections) else 0]
        if not home.name.startswith(".nv.global"):
            return None
        if symbol.value + symbol.size > min(home.size, _MAX_VARIABLE_BYTES):
            raise EmulationError(f"the variable {name} is too large")
        content = home.data[symbol.value : symbol.value + symbol.size].ljust(symbol.size, b"\0")
        address = self._memory.add(f"the variable {name}", np.frombuffer(content, np.uint8))
        self._queue.append((symbol.section, symbol, address))
        return address

    def _link_code(self, section: int, start: int) -> None:
        for entry, address in self._resolved(section):
            index = (start + entry.offset) // WORD_BYTES
            if address is None or entry.type not in _CODE_FIELDS or index >= len(self._words):
                self._unlinked[index * WORD_BYTES] = self._name(entry)
                continue
            for first, shift, width in _CODE_FIELDS[entry.type]:
                mask = (1 << width) - 1
                kept = self._words[index] & ~(mask << shift)
                self._words[index] = kept | (address >> first & mask) << shift

    def _link_variable(self, section: int, variable: elf.Symbol, start: int) -> None:
        """A variable may start as a pointer to another one, or to a function."""
        for entry in self._entries(section):
            if 0 <= (offset := entry.offset - variable.value) <= variable.size - 8:
                address = self._address(entry)
                if address is None or entry.type not in _WHOLE_ADDRESS:
                    raise EmulationError(str(Unmodelled(f"the link to {self._name(entry)}")))
                self._memory.content(start)[offset : offset + 8] = [*struct.pack("<Q", address)]

    def _name(self, entry: elf.RelocationEntry) -> str:
        return elf.printable(self._cubin.index.symbol(entry.symbol).name)
