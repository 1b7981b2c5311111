import os
import time

import pytest

from sass121.chip.isolation import Worker
from sass121.errors import SassError
from sass121.isa.targets import get_target


@pytest.fixture
def worker():
    worker = Worker()
    yield worker
    worker.stop()


def test_a_child_lasts_and_may_print(worker):
    child = worker.call(os.getpid, timeout=60)
    worker.call(os.write, 1, b"as a kernel's printf does\n", timeout=60)
    assert worker.call(os.getpid, timeout=60) == child != os.getpid()


@pytest.mark.parametrize(
    ("call", "timeout", "message"),
    [
        ((get_target, "sm_0"), 60, "unknown target 'sm_0'"),
        ((os._exit, 3), 60, "ended with status 3"),
        ((time.sleep, 60), 0.05, "did not answer in 0.05 s"),
    ],
)
def test_a_failure_ends_the_child_and_the_next_call_works(worker, call, timeout, message):
    child = worker.call(os.getpid, timeout=60)
    with pytest.raises(SassError, match=message):
        worker.call(*call, timeout=timeout)
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)
    assert worker.call(abs, -1, timeout=60) == 1
