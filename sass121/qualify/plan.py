"""What a qualification consists of, and the run of all of it."""

import os
import time
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from sass121.chip import Device, find_device
from sass121.errors import SassError
from sass121.launch.examples import EXAMPLES
from sass121.numerics.catalog import shipped_functions
from sass121.qualify import checks, sweeps
from sass121.qualify.outcome import Item, Outcome
from sass121.qualify.receipt import make_receipt
from sass121.qualify.running import Result, run_items

_MOST_PROCESSES = 8
_GPU_BYTES_A_PROCESS = 4 << 30  # a sweep's 1 GiB and a context, with as much again to spare
_TIMEOUTS = {"gpu": 600.0, "cpu": 6 * 3600.0}  # for one item; a CPU sweep can take many minutes
_ALWAYS_SAMPLED = 8  # the MUFU functions on float32, which come first
_SAMPLE_STEP = 8
_INSTRUCTION_PARTS = 4


def plan(backend: checks.Backend, quick: bool) -> list[Item]:
    return [
        Item("golden words", checks.golden_words),
        Item("NAK records", checks.nak_records),
        Item("canary", checks.canary),
        *(
            Item(
                f"example {name}",
                partial(checks.example, name, backend),
                runs_alone=name == "latency",
            )
            for name in EXAMPLES
        ),
        *_instruction_items(backend, quick),
        Item("fitted model", partial(checks.fitted_model, backend)),
        Item("QMMA and OMMA", partial(checks.narrow_matrices, backend)),
        *_sweep_items(backend, quick),
        Item("reductions", partial(checks.reductions, backend, quick)),
        Item("profile", partial(checks.chip_profile, quick), runs_alone=True),
    ]


def _instruction_items(backend: checks.Backend, quick: bool) -> list[Item]:
    """In parts, which run side by side, so that one faulting instruction spoils one part only."""
    step = _INSTRUCTION_PARTS * (_SAMPLE_STEP if quick else 1)
    return [
        Item(f"instructions {n + 1}", partial(checks.instructions, backend, slice(n, None, step)))
        for n in range(_INSTRUCTION_PARTS)
    ]


def _sweep_items(backend: checks.Backend, quick: bool) -> list[Item]:
    names = [function.name for function in shipped_functions()]
    sample = names[:_ALWAYS_SAMPLED] + names[_ALWAYS_SAMPLED::_SAMPLE_STEP] if quick else names
    return [
        Item(f"sweep {name}", partial(sweeps.check_sweep, name, backend, quick))
        if name in sample
        else Item(f"sweep {name}", partial(sweeps.skip_sweep, name))
        for name in names
    ]


def qualify(
    quick: bool = False,
    only: Sequence[str] = (),
    on_result: Callable[[Result], None] = lambda _: None,
) -> dict[str, Any]:
    """The receipt. `only` holds patterns of item names, such as `sweep mufu.*`."""
    start, device = time.monotonic(), find_device()
    backend: checks.Backend = "gpu" if device else "cpu"
    items = plan(backend, quick)
    for pattern in only:
        if not any(fnmatchcase(item.name, pattern) for item in items):
            raise SassError(f"no item matches {pattern!r}: try 'golden words' or 'sweep mufu.*'")
    chosen = [i for i in items if any(fnmatchcase(i.name, pattern) for pattern in only or ["*"])]
    processes = _process_count(device)
    done = {r.name: r for r in run_items(chosen, processes, _TIMEOUTS[backend], on_result)}
    left_out = Outcome("not run", "left out by --only")
    results = [done.get(item.name, Result(item.name, left_out, 0)) for item in items]
    return make_receipt(results, device, quick, time.monotonic() - start)


def _process_count(device: Device | None) -> int:
    room = device.available_bytes() // _GPU_BYTES_A_PROCESS if device else _MOST_PROCESSES
    return max(min(len(os.sched_getaffinity(0)), _MOST_PROCESSES, room), 1)
