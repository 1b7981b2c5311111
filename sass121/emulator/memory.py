"""Global, shared, local and constant memory, with every access checked."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sass121.emulator.registers import UNDEFINED, Fault

Array = NDArray[Any]

# The high words of the generic addresses of each space. Each buffer has a range to itself.
SHARED_WINDOW, LOCAL_WINDOW, _FIRST_BUFFER = 0x7000, 0x7001, 0x7100
STACK_TOP = 0xFFFDC0
_BUFFER_SHIFT = 40
_ALIGNMENT = 32  # of the widest access


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def refuse_where(is_bad: Array, lanes: Array, addresses: Array, size: int, problem: str) -> None:
    if is_bad.any():
        first = int(is_bad.argmax())
        address = int(addresses[first])
        raise Fault(f"the {size}-byte access at {address:#x} is {problem}", int(lanes[first]))


class Space:
    """Bytes that threads reach by address. `lanes` numbers the threads that take part."""

    data: Array
    changes = 0  # how many stores have changed anything

    def locate(self, lanes: Array, addresses: Array, size: int) -> Array:
        """Where the accesses lie in `data`."""
        refuse_where(addresses % size != 0, lanes, addresses, size, "misaligned")
        return self._places(lanes, addresses.astype(np.int64), size)

    def _places(self, lanes: Array, addresses: Array, size: int) -> Array:
        raise NotImplementedError

    def load(self, places: Array, dtype: Any) -> Array:
        loaded: Array = self.data.view(dtype)[places // np.dtype(dtype).itemsize]
        return loaded

    def store(self, places: Array, values: Array) -> None:
        self.changes += bool((self.load(places, values.dtype) != values).any())
        self.data.view(values.dtype)[places // values.itemsize] = values


class GlobalMemory(Space):
    """Copies of the buffers, so far apart that no stray access lands in another one."""

    def __init__(self) -> None:
        self.data = np.zeros(0, np.uint8)
        self._names: list[str] = []
        self._starts: list[int] = []
        self._sizes: list[int] = []

    def add(self, name: str, content: Array) -> int:
        """The address of a new buffer."""
        self._names.append(name)
        self._starts.append(len(self.data))
        self._sizes.append(len(content))
        padding = np.zeros(_aligned(len(content)) - len(content), np.uint8)
        self.data = np.concatenate([self.data, content, padding])
        return self.addresses[-1]

    @property
    def addresses(self) -> list[int]:
        """Of all the buffers."""
        return [(_FIRST_BUFFER << 32) + (n << _BUFFER_SHIFT) for n in range(len(self._names))]

    def content(self, address: int) -> Array:
        number = address - (_FIRST_BUFFER << 32) >> _BUFFER_SHIFT
        return self.data[self._starts[number] :][: self._sizes[number]]

    def _places(self, lanes: Array, addresses: Array, size: int) -> Array:
        relative = addresses - (_FIRST_BUFFER << 32)
        nearest = relative + (1 << _BUFFER_SHIFT - 1) >> _BUFFER_SHIFT
        is_wild = (nearest < 0) | (nearest >= len(self._names))
        refuse_where(is_wild, lanes, addresses.view(np.uint64), size, "out of bounds: in no buffer")
        offsets = relative - (nearest << _BUFFER_SHIFT)
        is_outside = (offsets < 0) | (offsets + size > np.take(self._sizes, nearest))
        if is_outside.any():
            n = nearest[is_outside.argmax()]
            problem = f"out of bounds of {self._names[n]}, which has {self._sizes[n]} bytes"
            refuse_where(is_outside, lanes, offsets, size, problem)
        places: Array = np.take(self._starts, nearest) + offsets
        return places


class PrivateMemory(Space):
    """One range of addresses, of which each group of `sharers` threads has a copy."""

    def __init__(self, name: str, addresses: range, lane_count: int, sharers: int) -> None:
        self._name, self._range, self._sharers = name, addresses, sharers
        self._stride = _aligned(len(addresses))
        self._size = self._stride * lane_count // sharers

    @cached_property
    def data(self) -> Array:  # type: ignore[override]
        return np.full(self._size // 4, UNDEFINED, np.uint32).view(np.uint8)

    def _places(self, lanes: Array, addresses: Array, size: int) -> Array:
        start, stop = self._range.start, self._range.stop
        problem = f"out of bounds of {self._name} memory, which is {start:#x} to {stop:#x}"
        is_outside = (addresses < start) | (addresses + size > stop)
        refuse_where(is_outside, lanes, addresses, size, problem)
        places: Array = lanes // self._sharers * self._stride + (addresses - start)
        return places


class ConstantBank(Space):
    """A bank in which only some bytes may have a value that the emulator knows."""

    def __init__(self, number: int, content: bytes = b"") -> None:
        self._number = number
        self.data = np.zeros(1 << 16, np.uint8)
        self.is_known = np.zeros((1 << 16) + _ALIGNMENT, bool)
        self.define(0, content)

    def define(self, offset: int, content: bytes, is_known: bool = True) -> None:
        content = content[: max(len(self.data) - offset, 0)]
        self.data[offset : offset + len(content)] = np.frombuffer(content, np.uint8)
        self.is_known[offset : offset + len(content)] = is_known

    def _places(self, lanes: Array, addresses: Array, size: int) -> Array:
        is_unknown = ~self.is_known[np.minimum(addresses, len(self.data))]
        problem = f"out of bounds of what the emulator knows of constant bank {self._number}"
        refuse_where(is_unknown, lanes, addresses, size, problem)
        return addresses
