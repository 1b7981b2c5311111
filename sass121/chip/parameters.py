"""A launch's arguments as the bytes of their parameters."""

import struct
from typing import Any

import numpy as np

from sass121.errors import SassError

Scalar = int | float | bytes | np.generic

# By the names of `.param`, and by NumPy's.
SCALAR_TYPES = {
    name: np.dtype(f"{kind}{bits}")
    for letter, kind in (("u", "uint"), ("s", "int"), ("f", "float"))
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("float", 8)
    for name in (f"{letter}{bits}", f"{kind}{bits}")
}
_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}


class Bits(int):
    """An integer not written in decimal, which could mean a float's bits or its value."""


def pack_scalar(value: object, size: int, name: str) -> bytes:
    """A Python number takes its parameter's size. Anything else must have that size already."""
    if isinstance(value, np.generic | bytes):
        data = value.tobytes() if isinstance(value, np.generic) else value
        if len(data) != size:
            raise SassError(f"{name} takes {size} bytes, and its argument has {len(data)}")
        return data
    try:
        if isinstance(value, int):
            return value.to_bytes(size, "little", signed=value < 0)
        if isinstance(value, float) and size in _FLOAT_FORMATS:
            return struct.pack(_FLOAT_FORMATS[size], value)
    except OverflowError:
        raise SassError(f"{value} does not fit the {size} bytes of {name}") from None
    raise SassError(f"{name} takes {size} bytes, which a {type(value).__name__} cannot fill")


def pack_number(number: int | float, dtype: np.dtype[Any], name: str) -> bytes:
    """A number as a value of that type, which must hold it."""
    if dtype.kind == "f":
        if isinstance(number, Bits):
            raise SassError(
                f"{name} takes a float, and {number:#x} is an integer: write"
                f" u{dtype.itemsize * 8}:{number:#x} for those bits, or {number} for that value"
            )
        try:
            return pack_scalar(float(number), dtype.itemsize, name)
        except OverflowError:
            raise SassError(f"the integer for {name} does not fit a float") from None
    limits = np.iinfo(dtype)
    if isinstance(number, float) or not limits.min <= number <= limits.max:
        raise SassError(f"{name} takes an integer from {limits.min} to {limits.max}, not {number}")
    return pack_scalar(number, dtype.itemsize, name)
