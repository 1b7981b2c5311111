"""A launch's arguments as people have them, made into bytes and private arrays, and back."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sass121.chip import dlpack
from sass121.chip.device import Device
from sass121.chip.parameters import pack_typed
from sass121.cubin import Function
from sass121.emulator.arguments import Argument, Packed
from sass121.emulator.tensor_map import MAP_BYTES, TensorMap
from sass121.errors import SassError
from sass121.fp.dtypes import NARROW_NAMES, SCALAR_TYPES

Array = NDArray[Any]
Value = Argument

_POINTER_BYTES = 8
_FP4 = NARROW_NAMES["e2m1"]
_gpu = cache(Device)  # any GPU may hold an array, also one that runs none of our targets


class _Buffer:
    """A caller's array, and the copy that the kernel works on."""

    def __init__(self, given: object, name: str) -> None:
        self.given = given  # held, so that no other argument gets its id
        self._tensor = None if isinstance(given, np.ndarray) else dlpack.describe(given, name)
        self.array = self._fetch()
        if self.array.dtype.hasobject or not self.array.dtype.isnative:
            raise SassError(f"{name} needs little-endian data, and its array is {self.array.dtype}")

    def private_copy(self) -> Array:
        """In C order. NumPy gives an FP4 value a whole byte, and kernels take two to a byte."""
        if self.array.dtype.name != _FP4:
            return np.array(self.array, order="C")
        nibbles = self.array.ravel().view(np.uint8) & 0xF
        nibbles = np.append(nibbles, np.zeros(nibbles.size % 2, np.uint8))
        packed: Array = nibbles[::2] | nibbles[1::2] << 4
        is_even = self.array.ndim and not self.array.shape[-1] % 2
        return (
            packed.reshape(*self.array.shape[:-1], self.array.shape[-1] // 2) if is_even else packed
        )

    def as_given(self, result: Array) -> Array:
        if self.array.dtype.name != _FP4:
            return result
        nibbles = np.stack([result & 0xF, result >> 4], axis=-1).ravel()
        return nibbles[: self.array.size].view(self.array.dtype).reshape(self.array.shape)

    def store(self, result: Array) -> None:
        tensor = self._tensor
        if tensor is None or tensor.gpu is None:
            self.array[...] = result
            return
        memory = _download(tensor)  # anew, since another argument may lie between its elements
        tensor.view(memory)[...] = result
        _gpu(tensor.gpu).call("cuMemcpyHtoD", tensor.start, memory.ctypes.data, tensor.size)
        _gpu(tensor.gpu).wait()

    def _fetch(self) -> Array:
        if (tensor := self._tensor) is None:
            return np.asarray(self.given)
        return tensor.on_host() if tensor.gpu is None else tensor.view(_download(tensor))


def _download(tensor: dlpack.Tensor) -> Array:
    memory = np.empty(tensor.size, np.uint8)
    if tensor.size:
        _gpu(tensor.gpu).call("cuMemcpyDtoH", memory.ctypes.data, tensor.start, tensor.size)
    return memory


class Arguments:
    """Scalars as bytes, and one private copy of each array, however often it is passed."""

    def __init__(self, function: Function, types: Sequence[str], given: Sequence[object]) -> None:
        """`types` are those that a source declares. A cubin has none."""
        sizes = [parameter.size for parameter in function.parameters]
        if len(given) != len(sizes):
            raise SassError(f"{function.name} takes {len(sizes)} arguments, not {len(given)}")
        self._buffers: dict[int, tuple[_Buffer, Array]] = {}
        self.values = [
            self._pack(
                value, size, types[n] if types else None, f"parameter {n + 1} of {function.name}"
            )
            for n, (value, size) in enumerate(zip(given, sizes, strict=True))
        ]

    def write_back(self, results: Sequence[Value]) -> None:
        """`results` are `values` after the launch, which another process may have copied."""
        pairs = zip(self._buffers.values(), arrays_in(results), strict=True)
        updates = [(buffer, buffer.as_given(result)) for (buffer, _), result in pairs]
        changed = [(old, new) for old, new in updates if old.array.tobytes() != new.tobytes()]
        if not all(buffer.array.flags.writeable for buffer, _ in changed):
            raise SassError("the kernel wrote to an array that is read-only")
        for buffer, result in changed:
            buffer.store(result)

    def _pack(self, value: object, size: int, type: str | None, name: str) -> Value:
        if isinstance(value, TensorMap):
            _check_size(name, size, "a tensor map", MAP_BYTES)
            return value.on_copy(self._array(value.array, name))
        if isinstance(value, tuple):
            struct, _ = self._struct(value, name)
            _check_size(name, size, "its struct", len(struct.data))
            return struct
        if not _is_array(value):
            return pack_typed(value, size, type, name)
        takes_number = size != _POINTER_BYTES or type in SCALAR_TYPES
        if takes_number and not (buffer := _Buffer(value, name)).array.ndim:
            return pack_typed(buffer.array[()], size, type, name)
        if size != _POINTER_BYTES:
            raise SassError(f"{name} takes {size} bytes, so it is no pointer to an array")
        if type == "f64":
            raise SassError(f"{name} takes a float, so it is no pointer to an array")
        return self._array(value, name)

    def _struct(self, members: tuple[object, ...], name: str) -> tuple[Packed, int]:
        """Laid out as C does, with the alignment of the whole."""
        data, widest = b"", 1
        pointers: list[tuple[int, Array]] = []
        for number, member in enumerate(members, 1):
            part, alignment = self._member(member, f"member {number} of {name}")
            data += bytes(-len(data) % alignment)
            pointers += [(len(data) + offset, array) for offset, array in part.pointers]
            data, widest = data + part.data, max(widest, alignment)
        return Packed(data + bytes(-len(data) % widest), tuple(pointers)), widest

    def _member(self, value: object, name: str) -> tuple[Packed, int]:
        if isinstance(value, tuple):
            return self._struct(value, name)
        if _is_array(value):
            return Packed(bytes(_POINTER_BYTES), ((0, self._array(value, name)),)), _POINTER_BYTES
        if isinstance(value, np.generic):
            return Packed(value.tobytes(), ()), value.dtype.alignment
        if isinstance(value, bytes):
            return Packed(value, ()), 1
        raise SassError(
            f"{name} has the type {type(value).__name__}, but a struct holds arrays, structs,"
            " bytes and numbers with a type, such as np.uint32(4), or u32:4 on a command line"
        )

    def _array(self, value: object, name: str) -> Array:
        if id(value) not in self._buffers:
            buffer = _Buffer(value, name)
            self._buffers[id(value)] = buffer, buffer.private_copy()
        return self._buffers[id(value)][1]


def arrays_in(values: Sequence[Value]) -> list[Array]:
    """Each distinct buffer, in the order in which they first appear."""
    return list({id(array): array for value in values for array in _arrays_of(value)}.values())


def _arrays_of(value: Value) -> Iterator[Array]:
    if isinstance(value, Packed):
        yield from (array for _, array in value.pointers)
    elif not isinstance(value, bytes):
        yield value.array if isinstance(value, TensorMap) else value


def _check_size(name: str, size: int, what: str, given: int) -> None:
    if given != size:
        raise SassError(f"{name} takes {size} bytes, and {what} has {given}")


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or dlpack.is_foreign_array(value)
