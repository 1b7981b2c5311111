"""Values that act as NumPy arrays do, and write LLVM vector instructions in place of computing.

No instruction carries a fast-math flag, so LLVM may neither fuse nor reorder float operations.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

WIDTH = 16  # lanes to a vector; no result depends on it
ENTRY = "lanes"  # the function: i32 lanes(i64 count, ptr buffers, ptr witnesses)
BOOL = np.dtype(bool)
DType = np.dtype[Any]
Problem = Callable[[list[int]], Exception]  # makes the error, from the witnesses of one lane

# For each ufunc, the instruction by NumPy's kind: bool, unsigned, signed, float.
_INSTRUCTIONS = {
    name: dict(zip("buif", instructions, strict=True))
    for name, *instructions in (
        ("add", "or", "add", "add", "fadd"),
        ("subtract", "", "sub", "sub", "fsub"),
        ("multiply", "and", "mul", "mul", "fmul"),
        ("divide", "", "", "", "fdiv"),
        ("bitwise_and", "and", "and", "and", ""),
        ("bitwise_or", "or", "or", "or", ""),
        ("bitwise_xor", "xor", "xor", "xor", ""),
        ("left_shift", "", "shl", "shl", ""),
        ("right_shift", "", "lshr", "ashr", ""),
        ("equal", "icmp eq", "icmp eq", "icmp eq", "fcmp oeq"),
        ("not_equal", "icmp ne", "icmp ne", "icmp ne", "fcmp une"),
        ("less", "icmp ult", "icmp ult", "icmp slt", "fcmp olt"),
        ("less_equal", "icmp ule", "icmp ule", "icmp sle", "fcmp ole"),
        ("greater", "icmp ugt", "icmp ugt", "icmp sgt", "fcmp ogt"),
        ("greater_equal", "icmp uge", "icmp uge", "icmp sge", "fcmp oge"),
    )
}
_FLOAT_INTRINSICS = {
    "absolute": "fabs",
    "ceil": "ceil",
    "copysign": "copysign",
    "floor": "floor",
    "rint": "rint",
    "sqrt": "sqrt",
    "trunc": "trunc",
}


def element_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return {4: "float", 8: "double"}[dtype.itemsize]
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def vector_type(dtype: DType) -> str:
    return f"<{WIDTH} x {element_type(dtype)}>"


def common_type(*values: Any) -> DType:
    """NumPy's promotion, except that Python integers alone give int32."""
    if all(type(value) is int for value in values):
        return np.dtype(np.int32)
    return np.result_type(*(getattr(value, "dtype", value) for value in values))


def trace_of(*values: object) -> "Trace | None":
    for value in values:
        if isinstance(value, Traced):
            return value.trace
    return None


class Traced(NDArrayOperatorsMixin):
    """One vector of the loop that a trace is writing."""

    def __init__(self, trace: "Trace", name: str, dtype: DType) -> None:
        self.trace, self.name, self.dtype = trace, name, dtype
        self.line = len(trace.lines)  # how much of the trace came before it

    def __str__(self) -> str:
        return f"{vector_type(self.dtype)} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("lanes have no single truth value: use lanes.where or lanes.when")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise TypeError(f"{ufunc.__name__}: lanes cannot be reduced or updated in place")
        types = [type(x) if type(x) in (int, float) else common_type(x) for x in inputs]
        *operand_types, result = ufunc.resolve_dtypes((*types, None))
        operands = [self.trace.lift(x, t) for x, t in zip(inputs, operand_types, strict=True)]
        return self.trace.apply(ufunc.__name__, result, *operands)

    def view(self, dtype: Any) -> "Traced":
        return self._cast("bitcast", np.dtype(dtype))

    def astype(self, dtype: Any) -> Any:
        old, new = self.dtype, np.dtype(dtype)
        if old == new:
            return self
        if new == BOOL:
            return self != 0
        if old.kind == new.kind == "f":
            return self._cast("fpext" if new.itemsize > old.itemsize else "fptrunc", new)
        if new.kind == "f":
            return self._cast("sitofp" if old.kind == "i" else "uitofp", new)
        if old.kind == "f":  # out of range is poison, which must not spread to other lanes
            cast = self._cast("fptosi" if new.kind == "i" else "fptoui", new)
            return self.trace.value(f"freeze {cast}", new)
        if old == BOOL or new.itemsize > old.itemsize:
            return self._cast("sext" if old.kind == "i" else "zext", new)
        return self._cast("trunc" if new.itemsize < old.itemsize else "bitcast", new)

    def _cast(self, instruction: str, dtype: DType) -> "Traced":
        return self.trace.value(f"{instruction} {self} to {vector_type(dtype)}", dtype)


class Trace:
    """The body of one LLVM function, and the declarations that it needs."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}  # an ordered set
        self.problems: list[tuple[Problem, int]] = []  # why it may stop early; how many witnesses
        self.block = "entry"
        self._tables: dict[bytes, str] = {}

    def emit(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def value(self, instruction: str, dtype: DType) -> Traced:
        return Traced(self, self.emit(instruction), dtype)

    def begin_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def splat(self, scalar: str, dtype: DType) -> Traced:
        vector = vector_type(dtype)
        first = self.emit(f"insertelement {vector} poison, {element_type(dtype)} {scalar}, i32 0")
        mask = f"<{WIDTH} x i32> zeroinitializer"
        return self.value(f"shufflevector {vector} {first}, {vector} poison, {mask}", dtype)

    def lift(self, value: Any, dtype: DType) -> Any:
        """A traced value, or a constant that is the same in every lane, as `dtype`."""
        if isinstance(value, Traced):
            return value.astype(dtype)
        number = np.asarray(value, dtype).reshape(())
        if dtype.kind == "f":  # by its bits, which LLVM's float syntax would not keep
            return self.lift(
                number.view(f"u{dtype.itemsize}"), np.dtype(f"u{dtype.itemsize}")
            ).view(dtype)
        return Traced(self, f"splat ({element_type(dtype)} {int(number)})", dtype)

    def apply(self, name: str, result: DType, a: Any, *others: Any) -> Any:
        kind = a.dtype.kind
        if instruction := _INSTRUCTIONS.get(name, {}).get(kind):
            (b,) = others
            value = self.value(f"{instruction} {a}, {b.name}", result)
            return self._bound_shift(value, a, b, instruction) if "shift" in name else value
        if kind == "f" and name in _FLOAT_INTRINSICS:
            return self.intrinsic(_FLOAT_INTRINSICS[name], result, a, *others)
        match name:
            case "negative":
                return self.value(f"fneg {a}", result) if kind == "f" else 0 - a
            case "absolute":
                return self.select(a < 0, -a, a, result)
            case "invert":
                return a ^ ~np.zeros((), result)
            case "isnan":
                return a != a
        raise TypeError(f"{name} of {a.dtype} is not an operation on lanes")

    def _bound_shift(self, shifted: Traced, a: Any, count: Traced, instruction: str) -> Any:
        """LLVM leaves a shift by the width or more undefined; NumPy shifts everything out."""
        width = 8 * a.dtype.itemsize
        filled = self.select(a < 0, -1, 0, a.dtype) if instruction == "ashr" else 0
        return self.select(count.view(f"u{width // 8}") < width, shifted, filled, a.dtype)

    def select(self, condition: Any, chosen: Any, otherwise: Any, dtype: DType) -> Any:
        operands = self.lift(condition, BOOL), self.lift(chosen, dtype), self.lift(otherwise, dtype)
        return self.value("select {}, {}, {}".format(*operands), dtype)

    def call(self, name: str, result: str, arguments: Sequence[tuple[str, str]]) -> str:
        """The text of a call to an intrinsic, from (type, value) pairs."""
        self.declarations[f"declare {result} @{name}({', '.join(t for t, _ in arguments)})"] = None
        return f"call {result} @{name}({', '.join(map(' '.join, arguments))})"

    def intrinsic(self, name: str, dtype: DType, *operands: Any, flag: bool | None = None) -> Any:
        vector = vector_type(dtype)
        arguments = [(vector, self.lift(operand, dtype).name) for operand in operands]
        arguments += [] if flag is None else [("i1", str(flag).lower())]
        return self.value(self.call(f"llvm.{name}.{overload(dtype)}", vector, arguments), dtype)

    def gather(self, table: NDArray[Any], index: Traced) -> Any:
        data = table.tobytes()
        if data not in self._tables:
            name = self._tables[data] = f"@table{len(self._tables)}"
            text = "\\" + data.hex("\\")
            self.declarations[
                f'{name} = private constant [{len(data)} x i8] c"{text}", align 64'
            ] = None
        dtype, vector, element = table.dtype, vector_type(table.dtype), element_type(table.dtype)
        start = f"getelementptr {element}, ptr {self._tables[data]}"

        def gathered() -> list[Traced]:
            arguments = [
                (f"<{WIDTH} x ptr>", self.emit(f"{start}, {index}")),
                ("i32", str(dtype.itemsize)),
                (vector_type(BOOL), self.lift(True, BOOL).name),
                (vector, "zeroinitializer"),
            ]
            name = f"llvm.masked.gather.{overload(dtype)}.v{WIDTH}p0"
            return [self.value(self.call(name, vector, arguments), dtype)]

        # A gather is slow, and neighbouring inputs mostly want the same entry.
        first = self.emit(f"extractelement {index}, i32 0")
        entry = self.emit(f"load {element}, ptr {self.emit(f'{start}, i32 {first}')}")
        differs: Any = index != self.splat(first, index.dtype)
        return self.if_any(differs, gathered, [self.splat(entry, dtype)])[0]

    def if_any(
        self, condition: Traced, compute: Callable[[], Sequence[Any]], otherwise: Sequence[Any]
    ) -> list[Any]:
        """What `compute` gives if any lane of the condition is set, else `otherwise`."""
        skipped = [self.lift(value, value.dtype) for value in otherwise]
        needed = self._any(condition)
        before, then, after = self.block, f"then{len(self.lines)}", f"after{len(self.lines)}"
        self.lines.append(f"br i1 {needed}, label %{then}, label %{after}")
        self.begin_block(then)
        computed = [self.lift(value, value.dtype) for value in compute()]
        last = self.block
        self.lines.append(f"br label %{after}")
        self.begin_block(after)
        return [
            self.value(
                f"phi {vector_type(new.dtype)} [{new.name}, %{last}], [{old.name}, %{before}]",
                new.dtype,
            )
            for new, old in zip(computed, skipped, strict=True)
        ]

    def skip_unless(self, condition: Traced, compute: Callable[[], Sequence[Any]]) -> list[Any]:
        """Constants and earlier values pass through; what `compute` makes is 0 if it is skipped."""
        needed, start = self._any(condition), len(self.lines)
        before, then, after = self.block, f"then{start}", f"after{start}"
        self.lines.append(f"br i1 {needed}, label %{then}, label %{after}")
        self.begin_block(then)
        results, last = compute(), self.block
        self.lines.append(f"br label %{after}")
        self.begin_block(after)
        made = {x.name: x for x in results if isinstance(x, Traced) and x.line > start}
        joined = {
            name: self.value(
                f"phi {vector_type(x.dtype)} [{name}, %{last}], [zeroinitializer, %{before}]",
                x.dtype,
            )
            for name, x in made.items()
        }
        return [joined.get(x.name, x) if isinstance(x, Traced) else x for x in results]

    def loop(
        self,
        goes_on: Callable[[Any], Any],
        step: Callable[[Any], Any],
        state: Sequence[Any],
        limit: int,
        problem: Problem,
        witnesses: Sequence[Any] = (),
    ) -> tuple[Any, ...]:
        """A lane that needs more than `limit` steps ends the function with the problem."""
        first, before = [self.lift(value, value.dtype) for value in state], self.block
        label = f"loop{len(self.lines)}"
        self.lines.append(f"br label %{label}")
        self.begin_block(label)
        self.lines.append(f"%{label}.n = phi i32 [0, %{before}], [%{label}.m, %{label}.again]")
        phis = len(self.lines)
        current = tuple(
            self.value(f"phi {vector_type(x.dtype)} [{x.name}, %{before}]", x.dtype) for x in first
        )
        going_on = goes_on(current)
        self.lines.append(f"br i1 {self._any(going_on)}, label %{label}.step, label %{label}.end")
        self.begin_block(f"{label}.step")
        self._fail_if(self.emit(f"icmp uge i32 %{label}.n, {limit}"), going_on, problem, witnesses)
        for line, value in enumerate(step(current), phis):
            self.lines[line] += f", [{self.lift(value, value.dtype).name}, %{label}.again]"
        self.lines += [
            f"br label %{label}.again",
            f"{label}.again:",
            f"%{label}.m = add i32 %{label}.n, 1",
            f"br label %{label}",
        ]
        self.begin_block(f"{label}.end")
        return current

    def refuse(self, condition: Traced, problem: Problem, witnesses: Sequence[Any]) -> None:
        self._fail_if(self._any(condition), condition, problem, witnesses)

    def _fail_if(
        self, fails: str, lanes: Traced, problem: Problem, witnesses: Sequence[Any]
    ) -> None:
        """Returns the problem's number, from 1, with the witnesses of the first of the lanes."""
        self.problems.append((problem, len(witnesses)))
        label, mask_type = f"fail{len(self.lines)}", f"i{WIDTH}"
        self.lines.append(f"br i1 {fails}, label %{label}, label %{label}.not")
        self.begin_block(label)
        arguments = [(mask_type, self.emit(f"bitcast {lanes} to {mask_type}")), ("i1", "false")]
        lane = self.emit(self.call(f"llvm.cttz.{mask_type}", mask_type, arguments))
        for number, witness in enumerate(witnesses):
            wide = self.lift(witness, np.dtype(np.uint64))
            value = self.emit(f"extractelement {wide}, {mask_type} {lane}")
            place = self.emit(f"getelementptr i64, ptr %witnesses, i64 {number}")
            self.lines.append(f"store i64 {value}, ptr {place}")
        self.lines.append(f"ret i32 {len(self.problems)}")
        self.begin_block(f"{label}.not")

    def _any(self, condition: Any) -> str:
        mask = self.emit(f"bitcast {condition} to i{WIDTH}")
        return self.emit(f"icmp ne i{WIDTH} {mask}, 0")


def overload(dtype: DType) -> str:
    """How an intrinsic's name spells a vector type."""
    return f"v{WIDTH}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
