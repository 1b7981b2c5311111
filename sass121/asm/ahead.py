"""A second core for large listings: a forked child does half of the distinct instructions."""

import marshal
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

MIN_INSTRUCTIONS = 40_000  # below this, the child's own warming up costs more than it saves


@contextmanager
def working_ahead(work: Callable[[], Any]) -> Iterator[Callable[[], Any]]:
    """Gives a function that waits for `work`'s result. That is None if the child could not run.

    The result must be plain data that the caller could also work out alone.
    """
    child = None
    if _can_fork():
        reading, writing = os.pipe()
        with suppress(OSError):
            child = os.fork()
        if child == 0:
            _serve(work, reading, writing)
        os.close(writing)
        if child is None:
            os.close(reading)
    if child is None:
        yield lambda: None
        return
    try:
        with open(reading, "rb") as pipe:
            yield lambda: _load(pipe.read())
    finally:
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _can_fork() -> bool:
    """Forking is safe only in a process with one thread."""
    try:
        return len(os.listdir("/proc/self/task")) == 1 and len(os.sched_getaffinity(0)) > 1
    except OSError:
        return False


def _serve(work: Callable[[], Any], reading: int, writing: int) -> None:
    try:
        os.close(reading)
        with open(writing, "wb") as pipe:
            pipe.write(marshal.dumps(work()))
    finally:
        os._exit(0)


def _load(data: bytes) -> Any:
    try:
        return marshal.loads(data)
    except (EOFError, ValueError):
        return None
