"""A launch's arguments as the bytes of their parameters."""

import struct

import numpy as np

from sass121.errors import SassError

Scalar = int | float | bytes | np.generic

_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}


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
