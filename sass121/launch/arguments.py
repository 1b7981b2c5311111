"""A kernel's arguments as a command line spells them."""

import io
import math
import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sass121.chip.parameters import SCALAR_TYPES, Bits, Scalar, pack_number
from sass121.errors import SassError
from sass121.files import MAX_FILE_BYTES, input_name, read_bytes

_NEW_ARRAY = re.compile(r"out:(.+):(\w+):([0-9]{1,18}(?:x[0-9]{1,18}){0,7})")


class Argument(NamedTuple):
    value: NDArray[Any] | Scalar
    output: str | None = None  # the file that takes the array after the launch

    def to_npy(self) -> bytes:
        content = io.BytesIO()
        np.save(content, self.value)
        return content.getvalue()

    def preview(self) -> str:
        array = np.asarray(self.value)
        items = np.array2string(array.ravel(), max_line_width=200, threshold=8)
        return f"{self.output}: {array.dtype}{list(array.shape)} {items}"


def parse_argument(text: str) -> Argument:
    head, _, rest = text.partition(":")
    if head == "out":
        return _new_array(text)
    if head == "inout":
        return Argument(load_array(rest), rest)
    if text == "-" or text.lower().endswith(".npy"):
        return Argument(load_array(text))
    if rest:
        return Argument(pack_number(_number(rest), _type(head), text))
    return Argument(_number(text))


def _new_array(text: str) -> Argument:
    match = _NEW_ARRAY.fullmatch(text)
    if match is None:
        raise SassError(f"{text!r} is not out:FILE:TYPE:SHAPE, such as out:c.npy:f32:16x8")
    dtype, shape = _type(match[2]), tuple(map(int, match[3].split("x")))
    if math.prod(max(size, 1) for size in shape) * dtype.itemsize > MAX_FILE_BYTES:
        raise SassError(f"{match[1]} would be larger than the limit of {MAX_FILE_BYTES} bytes")
    return Argument(np.zeros(shape, dtype), match[1])


def load_array(path: str) -> NDArray[Any]:
    content = io.BytesIO(read_bytes(path))
    try:
        array: NDArray[Any] = np.lib.format.read_array(content, allow_pickle=False)
    except Exception as error:  # NumPy's reader lets many kinds through, from its header's parser
        raise SassError(f"{input_name(path)} is not an array in .npy format: {error}") from None
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _type(name: str) -> np.dtype[Any]:
    if name not in SCALAR_TYPES:
        raise SassError(f"unknown type {name!r}: the types are u8 to u64, s8 to s64, f16 to f64")
    return SCALAR_TYPES[name]


def _number(text: str) -> int | float:
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return Bits(text, 0)
    with suppress(ValueError, OverflowError):
        number = float.fromhex(text) if "0x" in text.lower() else float(text)
        if math.isinf(number) and "inf" not in text.lower():
            raise SassError(f"{text} does not fit any float")
        return number
    raise SassError(f"{text!r} is neither a number nor a .npy file")
