"""A launch's arguments, placed in the emulator's memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sass121.emulator.grid import Grid
from sass121.emulator.memory import Array
from sass121.emulator.registers import EmulationError
from sass121.emulator.tensor_map import TensorMap


class Packed(NamedTuple):
    """A struct that holds pointers. Each array's address is added to the 8 bytes at its offset."""

    data: bytes
    pointers: tuple[tuple[int, Array], ...]

    def with_addresses(self, address_of: Any) -> bytes:
        data = bytearray(self.data)
        for offset, array in self.pointers:
            pointer = int.from_bytes(data[offset : offset + 8], "little") + address_of(array)
            data[offset : offset + 8] = (pointer % 2**64).to_bytes(8, "little")
        return bytes(data)


Argument = Array | bytes | Packed | TensorMap


class Buffers:
    """Copies each distinct array into global memory, and sets the kernel's parameters."""

    def __init__(self, grid: Grid, arguments: Sequence[Argument]) -> None:
        self._memory = grid.memory
        self._placed: dict[int, tuple[int, Array]] = {}
        name, parameters = grid.kernel.name, grid.kernel.parameters
        if len(arguments) != len(parameters):
            raise EmulationError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}")
        values = [self._value(argument, n) for n, argument in enumerate(arguments, 1)]
        for number, (value, parameter) in enumerate(zip(values, parameters, strict=True), 1):
            if not isinstance(value, bytes) or len(value) != parameter.size:
                raise EmulationError(f"parameter {number} of {name} takes {parameter.size} bytes")
        grid.set_parameters(values)

    def write_back(self) -> None:
        for address, array in self._placed.values():
            _bytes_of(array)[:] = self._memory.content(address)

    def _value(self, argument: Argument, number: int) -> bytes:
        def address_of(array: Array) -> int:
            if id(array) not in self._placed:
                address = self._memory.add(f"argument {number}", _bytes_of(array))
                self._placed[id(array)] = address, array
            return self._placed[id(array)][0]

        if isinstance(argument, np.ndarray):
            return address_of(argument).to_bytes(8, "little")
        if isinstance(argument, TensorMap):
            return argument.tiling(address_of(argument.array)).to_bytes()
        return argument.with_addresses(address_of) if isinstance(argument, Packed) else argument


def _bytes_of(array: Array) -> Array:
    if not (array.flags.c_contiguous and array.flags.writeable) or array.dtype.hasobject:
        raise EmulationError("a buffer must be a contiguous, writable array of numbers")
    return array.reshape(-1).view(np.uint8)
