"""Sweeps on the CPU: the snippet's words and the judge as one vectorised loop, on every core."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sass121.emulator import lift
from sass121.errors import MissingToolError
from sass121.fp.fitted import current_model
from sass121.fp.lanes import U32, Lanes, where
from sass121.fp.native import Loop, compile_lanes
from sass121.numerics.digest import split
from sass121.numerics.function import Function
from sass121.numerics.judge import Judge
from sass121.numerics.runner import UNWRITTEN, Origin
from sass121.numerics.snippet import assemble_snippet, hash_code
from sass121.numerics.tally import MOST_COLLECTED, Tally
from sass121.threads import Workers

_PIECE = 1 << 22  # inputs to a call: enough to hide Python, few enough to bound the memory
_FEW = 1 << 14  # NumPy evaluates this many sooner than LLVM compiles the function


class CpuRunner:
    device_seconds: float | None = None

    def __init__(self, function: Function, arch: str) -> None:
        if function.language == "cuda":
            raise MissingToolError(f"{function.name} is CUDA code, which runs only on a GPU")
        snippet = assemble_snippet(function, arch)
        self._lifted = lift(snippet.words, arch, [snippet.x], [snippet.y], snippet.address)
        self._judge = Judge(function)
        self._scan = compile_lanes(self._judged)
        self._evaluate = compile_lanes(lambda x: self._outputs(x)[0])
        self.name = function.name
        device = f"CPU, a model fitted on {current_model().origin}"
        self.origin = Origin("cpu", device, arch, snippet.code)

    def fingerprint(self) -> str:
        return hash_code(Loop(self._judged, (("range", np.dtype(U32)),)).source.encode())

    def scan(self, blocks: Sequence[range]) -> Iterator[Tally]:
        pieces = [list(split(block, _PIECE)) for block in blocks]
        self._scan(range(0))  # compile once, and not in every thread
        pool = Workers(_usable_cores())
        try:
            tallies = pool.map(self._tally, (piece for block in pieces for piece in block))
            for block in pieces:
                yield Tally.merge(islice(tallies, len(block)))
        finally:
            pool.shutdown(cancel_futures=True)

    def evaluate(self, inputs: NDArray[np.uint32]) -> NDArray[np.uint32]:
        return np.asarray(
            self._evaluate(inputs) if len(inputs) > _FEW else self._outputs(inputs)[0]
        )

    def _outputs(self, x: Lanes) -> tuple[Lanes, Lanes]:
        (y,), is_written = self._lifted(x)
        return where(is_written, y, UNWRITTEN[0]), is_written

    def _judged(self, x: Lanes) -> dict[str, Any]:
        return self._judge(x, *self._outputs(x))

    def _tally(self, piece: range) -> Tally:
        return Tally.merge(_read(self._scan(piece)))


def _read(results: dict[str, Any]) -> Iterator[Tally]:
    for name, result in results.items():
        if isinstance(result, dict):
            yield from _read(result)
        elif isinstance(result, np.ndarray):
            yield Tally(collected=result[:MOST_COLLECTED].tolist())
        elif result:
            yield Tally(peaks={name: result[0]}) if type(result) is tuple else Tally({name: result})


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
