"""The driver's own functions, which compiled code calls with its arguments from R4 on."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sass121.emulator.checks.shadow import READ
from sass121.emulator.linking import SYSTEM_CODE
from sass121.emulator.machine.bulk import Copier, signed
from sass121.emulator.memory import LOCAL_WINDOW, SHARED_WINDOW, Array, Space
from sass121.emulator.operation import Operation, unmodelled
from sass121.emulator.printing import format_text
from sass121.emulator.registers import Fault
from sass121.emulator.wave import Wave
from sass121.fp.lanes import U32

_FIRST_ARGUMENT = 4
_MOST_PRINTED = 64 << 20
_LONGEST_STRING = 1 << 16


class _Caller:
    """One thread at a call."""

    def __init__(self, op: Operation, wave: Wave, lane: int) -> None:
        self.op, self.wave, self.lane = op, wave, lane

    def word(self, number: int) -> int:
        return int(self.wave.full(self.wave.read(("R", _FIRST_ARGUMENT + number))).flat[self.lane])

    def pointer(self, number: int) -> int:
        return self.word(number) | self.word(number + 1) << 32

    def read(self, address: int, size: int) -> bytes:
        return self._from(address, size)[:size].tobytes()

    def string(self, address: int) -> bytes:
        text = self._from(address, 1)[:_LONGEST_STRING].tobytes().partition(b"\0")[0]
        self._from(address + len(text), 1)  # it must end within its buffer
        return text

    def _from(self, address: int, size: int) -> Array:
        windows: dict[int, Space] = {SHARED_WINDOW: self.wave.shared, LOCAL_WINDOW: self.wave.local}
        space = windows.get(address >> 32, self.wave.grid.memory)
        offset = np.array([address % 2**32 if address >> 32 in windows else address], np.uint64)
        return space.data[space.locate(np.array([self.lane]), offset, size)[0] :]


def _print(caller: _Caller) -> int:
    grid, start = caller.wave.grid, caller.pointer(2)
    template = caller.string(caller.pointer(0))
    text, count = format_text(
        template, lambda at, size: caller.read(start + at, size), caller.string
    )
    if len(grid.printed) + len(text) > _MOST_PRINTED:
        raise Fault(f"the kernel has printed over {_MOST_PRINTED >> 20} MB", caller.lane)
    grid.printed += text
    return count


def _fail(caller: _Caller) -> int:
    claim, file = (caller.string(caller.pointer(n)).decode(errors="replace") for n in (0, 2))
    raise Fault(f"the assertion `{claim}` at {file}:{caller.word(4)} failed", caller.lane)


def _copy(is_multicast: bool, caller: _Caller) -> int:
    """Code for sm_121 calls these for a bulk copy to another block of its cluster."""
    copier = Copier(caller.op, caller.wave, caller.lane)
    source = copier.linear(caller.wave.grid.memory, caller.pointer(2), caller.word(4), READ)
    copier.fetch(caller.word(0), source, caller.word(6), caller.word(5) if is_multicast else None)
    copier.start()
    return 0


def _copy_box(rank: int, is_multicast: bool, caller: _Caller) -> int:
    corner = signed([caller.word(4 + axis) for axis in range(rank)])
    ranks = caller.word(9) if is_multicast else None
    copier = Copier(caller.op, caller.wave, caller.lane)
    copier.fetch_box(caller.word(0), caller.pointer(2), corner, caller.word(10), ranks)
    copier.start()
    return 0


_FUNCTIONS: dict[str, Callable[[_Caller], int]] = {
    "vprintf": _print,
    "__assertfail": _fail,
    **{
        f"__cuda_syscall_cp_async_bulk_{kind}cast": partial(_copy, kind == "multi")
        for kind in ("uni", "multi")
    },
    **{
        f"__cuda_syscall_cp_async_bulk_tensor_{rank}d_tile_{kind}cast": partial(
            _copy_box, rank, kind == "multi"
        )
        for kind in ("uni", "multi")
        for rank in range(1, 6)
    },
}


def lacking_functions(wave: Wave) -> list[str]:
    names = wave.grid.image.system_calls.values()
    return [f"the function {name}" for name in names if name not in _FUNCTIONS]


def call_system(op: Operation, wave: Wave, threads: Array, targets: Array) -> Array:
    """Runs the calls that go to the driver, thread by thread. Gives the other threads."""
    calling = threads & (targets >= SYSTEM_CODE)
    results = np.zeros(wave.shape, U32)
    for lane in np.flatnonzero(calling).tolist():
        name = wave.grid.image.system_calls.get(int(targets.flat[lane]))
        if name is None:
            raise Fault("execution left the kernel's code", lane)
        if name not in _FUNCTIONS:
            raise unmodelled(f"the function {name}")
        results.flat[lane] = _FUNCTIONS[name](_Caller(op, wave, lane))
        wave.check_time(lane)
    if calling.any():
        result = "R", _FIRST_ARGUMENT
        op.writes.append((result, np.where(calling, results, wave.full(wave.read(result)))))
    return threads & ~calling
