"""What all blocks of a launch share: its shape, its code, and global and constant memory."""

import struct
from collections.abc import Sequence
from dataclasses import replace

from sass121.codec import Instruction
from sass121.cubin import RESERVED_SHARED_BYTES, Cubin, Function, bank0
from sass121.emulator.geometry import Geometry, Triple
from sass121.emulator.limits import check_launch, triple
from sass121.emulator.linking import Image
from sass121.emulator.memory import (
    LOCAL_WINDOW,
    SHARED_WINDOW,
    STACK_TOP,
    ConstantBank,
    GlobalMemory,
)
from sass121.emulator.registers import EmulationError, Fault
from sass121.emulator.source import Source

MULTIPROCESSORS = 48  # a GB10's

_DEFAULT_STACK_BYTES = 1024  # what the driver gives a thread, for calls of unknown depth
_DESCRIPTOR = 0x1000_0000_0000_0000
_SHARED_UNIT = 128
# Cooperative groups keep scratch in reserved shared memory. The environment has its end and start.
_SCRATCH_BYTES, _SCRATCH_ENTRY = 0x120, 0x28


class Grid:
    def __init__(
        self,
        cubin: Cubin,
        kernel: Function,
        size: Triple,
        block: Triple,
        dynamic_shared: int,
        cluster: Triple | None = None,
        source: Source | None = None,
    ) -> None:
        cubin.target.require_emulator()
        self.kernel, self.target, self.dynamic_shared = kernel, cubin.target, dynamic_shared
        self.memory = GlobalMemory()
        self.image = Image(cubin, kernel, self.memory, source or Source())
        self.printed = bytearray()
        self.cluster = cluster or kernel.cluster
        self.geometry = Geometry(size, block, triple("cluster", self.cluster or 1))
        static_shared = kernel.shared_size + (-kernel.shared_size % 16 if dynamic_shared else 0)
        self.shared_addresses = range(RESERVED_SHARED_BYTES + static_shared + dynamic_shared)
        self.allocated_shared = (
            len(self.shared_addresses) + -len(self.shared_addresses) % _SHARED_UNIT
        )
        stack = max(kernel.local_size + -kernel.local_size % 32, _DEFAULT_STACK_BYTES)
        self.local_addresses = range(STACK_TOP - stack, STACK_TOP)
        self.banks = self.image.banks | {0: ConstantBank(0)}
        check_launch(self)
        self._fill_bank()

    def set_parameters(self, values: Sequence[bytes]) -> None:
        start, size = self.kernel.parameters_offset, self.kernel.parameters_size
        self.banks[0].define(start, bytes(size))  # padding may be loaded with them
        for parameter, value in zip(self.kernel.parameters, values, strict=True):
            self.banks[0].define(start + parameter.offset, value)

    def map_parameters(self) -> None:
        """Gives the parameters a generic address, which `__grid_constant__` takes."""
        start, size = self.kernel.parameters_offset, self.kernel.parameters_size
        content = self.banks[0].data[: start + size]
        bank = self.memory.add("the kernel's parameters", content, is_read_only=True)
        self._fill_bank(bank0=bank, constant_window=bank)

    def instruction(self, address: int) -> Instruction:
        try:
            return self.image.instruction(address)
        except Fault as fault:
            raise EmulationError(f"{self.image.describe(address)}: {fault}") from None

    def _fill_bank(self, **more: int) -> None:
        given = {
            "shared_window": SHARED_WINDOW << 32,
            "local_window": LOCAL_WINDOW << 32,
            "stack_pointer": STACK_TOP,
            "global_descriptor": _DESCRIPTOR,
            "grid_id": 1,
            "graph": 0,
            "multiprocessor_count": MULTIPROCESSORS,
            "aggregate_shared_size": len(self.shared_addresses),
        }
        launch = bank0.Launch(
            self.geometry.grid, self.geometry.block, self.dynamic_shared, given | more
        )
        kernel = replace(self.kernel, cluster=self.cluster)
        for name, value in bank0.known_values(kernel, self.target, launch).items():
            self.banks[0].define(self.target.bank0[name].offset, value)
        environment = self.target.bank0.get("cluster_environment", self.target.bank0["environment"])
        start = self.target.elf.reserved_shared
        scratch = struct.pack("<2I", start + _SCRATCH_BYTES, start)
        self.banks[0].define(environment.offset + _SCRATCH_ENTRY, scratch)
