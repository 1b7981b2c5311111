"""What all blocks of a launch share: its shape, its code, and global and constant memory."""

import struct
from collections.abc import Sequence

import numpy as np

from sass121.bits import WORD_BYTES
from sass121.codec import Instruction, get_codec
from sass121.cubin import RESERVED_SHARED_BYTES, Cubin, Function, elf
from sass121.emulator.memory import (
    LOCAL_WINDOW,
    STACK_TOP,
    Array,
    ConstantBank,
    GlobalMemory,
)
from sass121.emulator.registers import EmulationError
from sass121.errors import InstructionError

Triple = tuple[int, int, int]

_DEFAULT_STACK_BYTES = 1024  # what the driver gives a thread, for calls of unknown depth
_DESCRIPTOR = 0x1000_0000_0000_0000
_ABSOLUTE_ADDRESS = 2  # the relocation that stores a symbol's 64-bit address


class Grid:
    def __init__(
        self, cubin: Cubin, kernel: Function, size: Triple, block: Triple, dynamic_shared: int
    ) -> None:
        self.kernel, self.size, self.block, self.target = kernel, size, block, cubin.target
        static_shared = kernel.shared_size + (-kernel.shared_size % 16 if dynamic_shared else 0)
        self.shared_addresses = range(RESERVED_SHARED_BYTES + static_shared + dynamic_shared)
        stack = max(kernel.local_size + -kernel.local_size % 32, _DEFAULT_STACK_BYTES)
        self.local_addresses = range(STACK_TOP - stack, STACK_TOP)
        self.memory = GlobalMemory()
        self.banks = {n: ConstantBank(n, data) for n, data in kernel.constant_banks.items()}
        self.banks[0] = self._driver_bank(dynamic_shared)
        self._place_variables(cubin)
        self._words = kernel.words
        self._relocated = {r.offset // WORD_BYTES: r.symbol for r in kernel.relocations}
        self._instructions: dict[int, Instruction] = {}

    def set_parameters(self, values: Sequence[bytes]) -> None:
        bank, start = self.banks[0], self.kernel.parameters_offset
        bank.define(start, bytes(self.kernel.parameters_size))  # padding may be loaded with them
        for parameter, value in zip(self.kernel.parameters, values, strict=True):
            bank.define(start + parameter.offset, value)

    def instruction(self, address: int) -> Instruction:
        if address not in self._instructions:
            self._instructions[address] = self._decode(address)
        return self._instructions[address]

    def _decode(self, address: int) -> Instruction:
        index, place = address // WORD_BYTES, f"{self.kernel.name} at {address:#x}"
        if address % WORD_BYTES or not 0 <= index < len(self._words):
            raise EmulationError(f"{place}: execution left the kernel's code")
        if index in self._relocated:
            raise EmulationError(f"{place}: the emulator does not link to {self._relocated[index]}")
        try:
            return get_codec(self.target.name).decode(self._words[index], address)
        except InstructionError as error:
            raise EmulationError(f"{place}: {error}") from None

    def _driver_bank(self, dynamic_shared: int) -> ConstantBank:
        bank = ConstantBank(0)
        for name, value in {
            "local_window": struct.pack("<Q", LOCAL_WINDOW << 32),
            "dynamic_shared_size": struct.pack("<I", dynamic_shared),
            "block_size": struct.pack("<3I", *self.block),
            "grid_size": struct.pack("<3I", *self.size),
            "stack_pointer": struct.pack("<I", STACK_TOP),
            "global_descriptor": struct.pack("<Q", _DESCRIPTOR),
        }.items():
            bank.define(self.target.bank0[name].offset, value)
        return bank

    def _place_variables(self, cubin: Cubin) -> None:
        """Gives each `__device__` variable a buffer, and puts its address into its bank."""
        sections = cubin.elf.sections
        bank_of = {section: self.banks[n] for n, section in cubin.index.constants.items() if n}
        addresses: dict[int, int] = {}
        for table in sections:
            if table.type not in (elf.REL, elf.RELA) or table.info not in bank_of:
                continue
            for offset, kind, number, addend in elf.read_relocations(table):
                symbol = cubin.index.symbol(number)
                home = sections[symbol.section] if symbol.section < len(sections) else sections[0]
                is_variable = kind == _ABSOLUTE_ADDRESS and home.name.startswith(".nv.global")
                if is_variable and number not in addresses:
                    name = f"the variable {elf.printable(symbol.name)}"
                    addresses[number] = self.memory.add(name, _initial_value(symbol, home))
                address = (addresses.get(number, 0) + addend) % 2**64
                bank_of[table.info].define(offset, struct.pack("<Q", address), is_variable)


def _initial_value(symbol: elf.Symbol, section: elf.Section) -> Array:
    if symbol.value + symbol.size > min(section.size, 1 << 30):
        raise EmulationError(f"the variable {elf.printable(symbol.name)} is too large")
    content = section.data[symbol.value : symbol.value + symbol.size]
    return np.frombuffer(content.ljust(symbol.size, b"\0"), np.uint8)
