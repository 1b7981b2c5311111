"""Lanes that write CUDA C++, one thread to a lane, by the same rules as NumPy and native code."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sass121.fp.lanes import F64, U64
from sass121.fp.tracing import BOOL, DType, Trace, Traced

_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "left_shift": "<<",
    "right_shift": ">>",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
# The compiler would fuse the plain operators, and never fuses these.
_ROUNDED = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}


def c_type(dtype: DType) -> str:
    """A name that `sweep.cu` defines: `u32`, `f64` and so on."""
    return "bool" if dtype == BOOL else f"{dtype.kind}{8 * dtype.itemsize}"


class CudaValue(Traced):
    """A variable of the kernel that a trace is writing."""

    def __str__(self) -> str:
        return self.name

    def view(self, dtype: Any) -> Traced:
        return self.trace.value(f"view<{c_type(np.dtype(dtype))}>({self})", np.dtype(dtype))

    def astype(self, dtype: Any) -> Any:
        return self if self.dtype == dtype else self.trace.value(self.name, np.dtype(dtype))


class CudaTrace(Trace):
    """The statements of a device function, and the tables that it reads."""

    def __init__(self) -> None:
        super().__init__()
        self.table_sizes: dict[str, int] = {}

    def value(self, instruction: str, dtype: DType) -> Traced:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{c_type(dtype)} {name} = {instruction};")
        return CudaValue(self, name, dtype)

    def lift(self, value: Any, dtype: DType) -> Any:
        if isinstance(value, Traced):
            return value.astype(dtype)
        unsigned = np.dtype(f"u{dtype.itemsize}")
        bits = int(np.asarray(value, dtype).reshape(()).view(unsigned))
        if (
            dtype == F64
            and bits & 0xFFFFFFFF
            and math.isfinite(number := float(U64(bits).view(F64)))
        ):
            # No instruction has room for it: as a literal it would cost two more.
            self.declarations[f"__constant__ f64 k{bits:x} = {number.hex()};"] = None
            return CudaValue(self, f"k{bits:x}", dtype)
        return CudaValue(self, f"view<{c_type(dtype)}>({c_type(unsigned)}({bits:#x}))", dtype)

    def apply(self, name: str, result: DType, a: Any, *others: Any) -> Any:
        is_float = a.dtype.kind == "f"
        if is_float and name in _ROUNDED:
            prefix = "d" if a.dtype.itemsize == 8 else "f"
            return self.intrinsic(f"__{prefix}{_ROUNDED[name]}_rn", result, a, *others)
        if is_float and name == "negative":
            return self.value(f"-{a}", result)
        if name not in _OPERATORS:
            return super().apply(name, result, a, *others)
        (b,) = others
        if a.dtype.kind == "i" and name in ("add", "subtract", "multiply", "left_shift"):
            unsigned = np.dtype(f"u{a.dtype.itemsize}")  # signed overflow is undefined in C++
            return self.apply(name, unsigned, a.astype(unsigned), b.astype(unsigned)).astype(result)
        value = self.value(f"{a} {_OPERATORS[name]} {b}", result)
        if "shift" in name:
            return self._bound_shift(value, a, b, "ashr" if a.dtype.kind == "i" else "")
        return value

    def select(self, condition: Any, chosen: Any, otherwise: Any, dtype: DType) -> Any:
        operands = self.lift(condition, BOOL), self.lift(chosen, dtype), self.lift(otherwise, dtype)
        return self.value("{} ? {} : {}".format(*operands), dtype)

    def intrinsic(self, name: str, dtype: DType, *operands: Any, flag: bool | None = None) -> Any:
        arguments = ", ".join(str(self.lift(operand, dtype)) for operand in operands)
        return self.value(f"{name}({arguments})", dtype)

    def gather(self, table: NDArray[Any], index: Traced) -> Any:
        name = self._tables.setdefault(table.tobytes(), f"table{len(self._tables)}")
        stored, self.table_sizes[name] = np.dtype(f"u{table.itemsize}"), len(table)
        items = ", ".join(map(hex, table.view(stored).tolist()))
        self.declarations[f"__device__ const {c_type(stored)} {name}[] = {{{items}}};"] = None
        return self.value(f"{name}[{index}]", stored).view(table.dtype)

    def if_any(
        self, condition: Traced, compute: Callable[[], Sequence[Any]], otherwise: Sequence[Any]
    ) -> list[Any]:
        results = [self.value(self.lift(old, old.dtype).name, old.dtype) for old in otherwise]
        self.lines.append(f"if ({condition}) {{")
        for result, new in zip(results, compute(), strict=True):
            self.lines.append(f"{result} = {self.lift(new, result.dtype)};")
        self.lines.append("}")
        return results
