"""What the instructions mean that reach memory, other threads or other code."""

from sass121.emulator.machine import (  # noqa: F401  (they register the meanings)
    accesses,
    atomics,
    bulk,
    cluster,
    flow,
    mbarrier,
    special,
    tensor,
    tiles,
    warp,
)
