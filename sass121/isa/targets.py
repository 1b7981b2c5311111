"""The targets, and what differs between them outside the instruction tables."""

from typing import NamedTuple

from sass121.errors import SassError

DEFAULT_ARCH = "sm_121"
# ptxas leaves the top two of a kernel's registers unused, and using them is reported to fault.
RESERVED_REGISTERS = 2


class Target(NamedTuple):
    name: str
    tables: str  # the tag of its instruction tables: "sm_121" or "sm_90"
    number: int
    # Offsets into constant bank 0, as ptxas 13.0 uses them.
    parameters_offset: int
    descriptor_offset: int
    stack_pointer_offset: int
    block_size_offset: int


def _blackwell(name: str, number: int) -> Target:
    return Target(name, "sm_121", number, 0x380, 0x358, 0x37C, 0x360)


def _hopper(name: str) -> Target:
    return Target(name, "sm_90", 90, 0x210, 0x208, 0x28, 0x0)


TARGETS = {
    target.name: target
    for target in (
        *(_blackwell(f"sm_{n}{variant}", n) for n in (121, 120) for variant in ("", "a", "f")),
        _hopper("sm_90"),
        _hopper("sm_90a"),
    )
}
TABLE_TAGS = ("sm_121", "sm_90")
# The numbers of RZ, URZ, PT and UPT.
CONSTANT_REGISTER_NUMBERS = {
    "sm_121": {"R": 255, "UR": 255, "P": 7, "UP": 7},
    "sm_90": {"R": 255, "UR": 63, "P": 7, "UP": 7},
}


def get_target(arch: str) -> Target:
    if arch not in TARGETS:
        raise SassError(f"unknown target {arch!r}: the targets are {', '.join(TARGETS)}")
    return TARGETS[arch]
