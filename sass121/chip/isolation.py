"""Calls made in a child process, because only a process's end clears a fault or stops a kernel.

`multiprocessing` would either fork a process that has CUDA open or import the caller's script anew.
"""

import atexit
import ctypes
import os
import pickle
import select
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from sass121.errors import SassError

_Result = TypeVar("_Result")

_STANDARD_OUTPUT = 1
_SERVE = f"from {__name__} import serve; serve()"


class Worker:
    """A child that lasts from call to call, and is replaced after any call that fails."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self.stop)

    def call(self, function: Callable[..., _Result], *arguments: object, timeout: float) -> _Result:
        with self._lock:
            try:
                result: _Result = self._exchange((function, arguments), timeout)
            except BaseException:
                self.stop()
                raise
        return result

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
            with suppress(BrokenPipeError), child:
                pass  # leaving the block closes the pipes and waits for the child

    def _exchange(self, request: object, timeout: float) -> Any:
        if self._child is None or self._child.poll() is not None:
            self.stop()
            self._child = _start()
        requests, replies = self._child.stdin, self._child.stdout
        assert requests and replies
        try:
            pickle.dump(request, requests, pickle.HIGHEST_PROTOCOL)
            requests.flush()
            if not select.select([replies], [], [], timeout)[0]:
                raise SassError(f"the process that drives the GPU did not answer in {timeout:g} s")
            reply = pickle.load(replies)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = self._child.wait()
            raise SassError(f"the process that drives the GPU ended with status {status}") from None
        if isinstance(reply, SassError):
            raise reply
        return reply


def _start() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _SERVE],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        process_group=0,  # Ctrl-C is the parent's to handle
    )


def serve() -> None:
    """The child's side. It ends when the parent closes the pipe."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a kernel's printf must not enter the pipe
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
    os._exit(0)  # an orderly exit would wait for a kernel that still runs


@contextmanager
def captured_output() -> Iterator[bytearray]:
    """In the child: what the driver prints for a kernel, once the block is left."""
    printed, saved = bytearray(), os.dup(_STANDARD_OUTPUT)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), _STANDARD_OUTPUT)
        try:
            yield printed
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(saved, _STANDARD_OUTPUT)
            os.close(saved)
            file.seek(0)
            printed += file.read()


def _answer(function: Callable[..., object], arguments: tuple[object, ...]) -> object:
    try:
        return function(*arguments)
    except SassError as refusal:
        return refusal
