"""A target is one record of data. Other code reads its fields, and never tests its name."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sass121.errors import SassError

DEFAULT_ARCH = "sm_121"
# ptxas leaves the top two of a kernel's registers unused, and using them is reported to fault.
RESERVED_REGISTERS = 2
SPECIFIC = "a"  # the variant whose code runs on one chip alone


class Multiprocessor(NamedTuple):
    """The most that one multiprocessor holds at once."""

    warps: int
    blocks: int
    barriers: int
    shared_bytes: int


class ElfFacts(NamedTuple):
    """What ptxas 13.0 writes differently for each chip."""

    flags: int  # the low byte of the header's flags
    pointer_space: int  # in the record of a pointer parameter
    reserved_shared: int  # the size of `.nv.shared.reserved.0`
    has_reserved_cap: bool  # the symbol `.nv.reservedSmem.cap`
    has_vrc_count: bool  # EIATTR_VRC_CTA_INIT_COUNT
    software_workarounds: int  # EIATTR_SW_WAR
    fast_finalize: int  # EICOMPAT_ATTR_CAN_FASTPATH_FINALIZE


class BankEntry(NamedTuple):
    """A value that the driver puts into constant bank 0."""

    offset: int
    size: int


@dataclass(frozen=True)
class Target:
    name: str
    chip: str  # the name without its variant
    variant: str  # "", "a" or "f"
    architecture: str
    tables: str  # the tag of its instruction tables, shared by a family
    runs_on: tuple[str, ...]  # the chips that run its code
    latencies: str | None  # the tag of its timing model, if it has one
    is_emulated: bool
    is_confirmed: bool  # whether we have run its code on silicon
    features: frozenset[str]  # instructions that the prelude and the profile choose by
    registers: Mapping[str, int]  # how many each file has
    constant_registers: Mapping[str, int]  # RZ, URZ, PT and UPT
    multiprocessor: Multiprocessor
    elf: ElfFacts
    bank0: Mapping[str, BankEntry]

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def number(self) -> int:
        return int(self.chip.removeprefix("sm_"))

    @property
    def is_specific(self) -> bool:
        return self.variant == SPECIFIC

    @property
    def parameters_offset(self) -> int:
        return self.bank0["parameters"].offset


def get_target(arch: str) -> Target:
    if arch not in TARGETS:
        raise SassError(f"unknown target {arch!r}: the targets are {', '.join(TARGETS)}")
    return TARGETS[arch]


def has_run_on_silicon(names: Iterable[str]) -> bool:
    """Whether one of these targets is a chip that we have run code on."""
    return any(get_target(name).is_confirmed for name in names)


def _read_targets(path: Path) -> Iterator[Target]:
    records: dict[str, dict[str, Any]] = {}
    for chip, own in tomllib.loads(path.read_text("utf-8")).items():
        base = records[own.pop("like")] if "like" in own else {}
        records[chip] = base | own | {"elf": base.get("elf", {}) | own.get("elf", {})}
        for variant in ("", *records[chip]["variants"]):
            yield _target(chip, variant, records[chip])


def _target(chip: str, variant: str, record: Mapping[str, Any]) -> Target:
    return Target(
        name=chip + variant,
        chip=chip,
        variant=variant,
        architecture=record["architecture"],
        tables=record["tables"],
        runs_on=(chip,) if variant == SPECIFIC else tuple(record["runs_on"]),
        latencies=record.get("latencies"),
        is_emulated=record["is_emulated"],
        is_confirmed=record["is_confirmed"],
        features=frozenset(record["features"]),
        registers=record["registers"],
        constant_registers=record["constant_registers"],
        multiprocessor=Multiprocessor(**record["multiprocessor"]),
        elf=ElfFacts(**record["elf"]),
        bank0={name: BankEntry(*entry) for name, entry in record["bank0"].items()},
    )


TARGETS = {target.name: target for target in _read_targets(Path(__file__).with_suffix(".toml"))}
TABLE_TAGS = tuple(dict.fromkeys(target.tables for target in TARGETS.values()))
