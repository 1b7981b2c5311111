"""Items run in child processes, so that a fault, a crash or a hang spoils only its own item."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from queue import SimpleQueue
from typing import NamedTuple

from sass121.chip.isolation import Worker
from sass121.errors import MissingToolError, SassError
from sass121.qualify.outcome import Item, Outcome


class Result(NamedTuple):
    name: str
    outcome: Outcome
    seconds: float


def run_items(
    items: Sequence[Item], processes: int, timeout: float, on_result: Callable[[Result], None]
) -> list[Result]:
    """In the items' order. `on_result` hears of each in that order, those that run alone last."""
    workers = [Worker() for _ in range(processes)]
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(item: Item) -> Result:
        worker = idle.get()
        try:
            return _run_item(worker, item, timeout)
        finally:
            idle.put(worker)

    results = {}
    pool = ThreadPoolExecutor(processes)
    try:
        together = pool.map(run, [item for item in items if not item.runs_alone])
        for result in chain(together, (run(item) for item in items if item.runs_alone)):
            results[result.name] = result
            on_result(result)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()
    return [results[item.name] for item in items]


def _run_item(worker: Worker, item: Item, timeout: float) -> Result:
    start = time.monotonic()
    try:
        outcome = worker.call(_check, item.check, timeout=timeout)
    except SassError as error:
        outcome = Outcome("failed", str(error))
    if outcome.status == "failed":
        worker.stop()  # a fault leaves the GPU unusable for the rest of that process
    return Result(item.name, outcome, time.monotonic() - start)


def _check(check: Callable[[], Outcome]) -> Outcome:
    """Runs in the child process."""
    try:
        return check()
    except MissingToolError as reason:
        return Outcome("not run", str(reason))
    except SassError as error:
        return Outcome("failed", str(error))
    except Exception as error:
        return Outcome("failed", f"{type(error).__name__}: {error}")
