"""Global, shared, local and constant memory, with every access checked."""

from bisect import bisect_right
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sass121.emulator.registers import UNDEFINED, Fault

Array = NDArray[Any]

# The high words of the generic addresses of each space. Each buffer has a range to itself.
SHARED_WINDOW, LOCAL_WINDOW, _FIRST_BUFFER = 0x7000, 0x7001, 0x7100
STACK_TOP = 0xFFFDC0
RANK_SHIFT = 24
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

    def rows(self, size: int) -> Array:
        """`data` with a row for each aligned piece of this size."""
        return self.data.reshape(-1, size)


class GlobalMemory(Space):
    """Copies of the buffers, so far apart that no stray access lands in another one."""

    def __init__(self) -> None:
        self.data = np.zeros(0, np.uint8)
        self._names: list[str] = []
        self._starts: list[int] = []
        self._read_only: list[int] = []
        self._sizes: list[int] = []

    def add(self, name: str, content: Array, is_read_only: bool = False) -> int:
        """The address of a new buffer."""
        self._read_only += [len(self._names)] * is_read_only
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

    def buffer_at(self, place: int) -> range:
        """The places in `data` of the buffer that holds this one."""
        number = bisect_right(self._starts, place) - 1
        return range(self._starts[number], self._starts[number] + _aligned(self._sizes[number]))

    def describe(self, place: int) -> str:
        number = bisect_right(self._starts, place) - 1
        return f"global memory at {place - self._starts[number]:#x} of {self._names[number]}"

    def refuse_read_only(self, lanes: Array, places: Array) -> None:
        for number in self._read_only:
            offsets = places - self._starts[number]
            if (is_inside := (offsets >= 0) & (offsets < self._sizes[number])).any():
                raise Fault(f"it writes to {self._names[number]}", int(lanes[is_inside.argmax()]))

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
        self.size = self._stride * lane_count // sharers

    @cached_property
    def data(self) -> Array:  # type: ignore[override]
        return np.full(self.size // 4, UNDEFINED, np.uint32).view(np.uint8)

    def _places(self, lanes: Array, addresses: Array, size: int) -> Array:
        start, stop = self._range.start, self._range.stop
        problem = f"out of bounds of {self._name} memory, which is {start:#x} to {stop:#x}"
        is_outside = (addresses < start) | (addresses + size > stop)
        refuse_where(is_outside, lanes, addresses, size, problem)
        places: Array = lanes // self._sharers * self._stride + (addresses - start)
        return places


class SharedMemory(PrivateMemory):
    """In a cluster, the top byte of an address is the rank of the block that it lies in."""

    def __init__(self, addresses: range, blocks: int, block_lanes: int, ranks: int) -> None:
        super().__init__("shared", addresses, blocks * block_lanes, block_lanes)
        self._ranks = ranks

    def locate_own(self, lanes: Array, addresses: Array, size: int) -> Array:
        """For instructions that reach only their own block, which may leave its rank out."""
        if self._ranks > 1:
            ranks, own = addresses >> RANK_SHIFT, lanes // self._sharers % self._ranks
            problem = "in another block's shared memory, which this instruction cannot reach"
            refuse_where((ranks != 0) & (ranks != own), lanes, addresses, size, problem)
            addresses = with_rank(addresses.astype(np.int64), own)
        return self.locate(lanes, addresses, size)

    def block_of(self, places: Any) -> Any:
        return places // self._stride

    def address_of(self, places: Any) -> Any:
        return places % self._stride

    def describe(self, place: int) -> str:
        rank = f" of rank {self.block_of(place) % self._ranks}" if self._ranks > 1 else ""
        return f"shared memory at {self.address_of(place):#x}{rank}"

    def _places(self, lanes: Array, addresses: Array, size: int) -> Array:
        if self._ranks == 1:
            return super()._places(lanes, addresses, size)
        ranks, own = addresses >> RANK_SHIFT, lanes // self._sharers % self._ranks
        problem = f"out of bounds of the cluster, which has {self._ranks} blocks"
        refuse_where(ranks >= self._ranks, lanes, addresses, size, problem)
        places: Array = super()._places(lanes, with_rank(addresses, 0), size)
        places += (ranks - own) * self._stride
        return places


def with_rank(addresses: Any, rank: Any) -> Any:
    return addresses & (1 << RANK_SHIFT) - 1 | rank << RANK_SHIFT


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


def load_words(space: Space, places: Array, size: int) -> list[Array]:
    """Fewer than four bytes give one word, extended with zeros."""
    if size < 4:
        return [space.load(places, f"u{size}").astype(np.uint32)]
    return [space.load(places + offset, np.uint32) for offset in range(0, size, 4)]


def store_words(space: Space, places: Array, size: int, words: list[Array]) -> None:
    for number, word in enumerate(words):
        space.store(places + 4 * number, word.astype(f"u{min(size, 4)}"))
