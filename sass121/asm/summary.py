"""What `info` reports of a function."""

from collections import Counter
from typing import Any

from sass121.bits import WORD_BYTES
from sass121.codec import get_codec
from sass121.cubin import Function, Image, bank0, qmd
from sass121.cubin.occupancy import occupancy
from sass121.cubin.writer import CODE_ALIGN
from sass121.errors import SassError
from sass121.isa.targets import Target


def summarise(
    function: Function,
    image: Image,
    threads: int | None = None,
    dynamic_shared: int = 0,
    with_code: bool = False,
    launch: bank0.Launch | None = None,
) -> dict[str, Any]:
    """Plain data for JSON."""
    target = image.target
    chip = target.known_multiprocessor
    summary: dict[str, Any] = {
        "name": function.name,
        "file": image.name,
        "arch": target.name,
        "is_kernel": function.is_kernel,
        "instructions": len(function.code) // WORD_BYTES,
        "code_size": len(function.code),
        "code_align": CODE_ALIGN,
        "registers": function.registers,
        "barriers": function.barriers,
        "shared_size": function.shared_size,
        "reserved_shared_size": chip and chip.reserved_shared,
        "local_size": function.local_size,
        "max_threads": function.max_threads,
        "required_threads": function.required_threads,
        "cluster": function.cluster,
        "parameters_offset": function.parameters_offset,
        "parameters_size": function.parameters_size,
        "parameters": [{"offset": p.offset, "size": p.size} for p in function.parameters],
        "constant_banks": _banks(function, with_code),
        "driver_constants": _driver_constants(target),
        "bank0_reads": [read._asdict() for read in bank0.reads(function, target)],
        "exit_offsets": function.exits,
        "relocations": [relocation._asdict() for relocation in function.relocations],
        "instruction_mix": _mix(function, target),
        "occupancy": None,
    }
    if function.is_kernel and function.registers is not None and chip:
        summary["occupancy"] = occupancy(function, target, threads, dynamic_shared)._asdict()
    if with_code:
        summary["code"] = function.code.hex()
    if launch and function.is_kernel:
        summary["launch"] = _launch(function, target, launch)
    return summary


def _launch(function: Function, target: Target, launch: bank0.Launch) -> dict[str, Any]:
    addresses = qmd.address_names(function)
    names = [*addresses, *bank0.entries(function, target)]
    if unknown := [name for name in launch.given if name not in names]:
        raise SassError(f"{function.name} has no {unknown[0]}: it has {', '.join(names)}")
    fields, values = qmd.fields(function, target, launch), bank0.values(function, target, launch)
    return {
        "descriptor": {
            "version": qmd.VERSION,
            "is_confirmed": False,
            "fields": [field._asdict() for field in fields],
            "data": qmd.descriptor_bytes(fields).hex(),
        },
        "bank0": {
            "fields": [v._asdict() | {"data": v.data and v.data.hex()} for v in values],
            "data": bank0.bank_bytes(function, values).hex(),
        },
        "unset": [
            *(name for name in addresses if name not in launch.given),
            *(value.name for value in values if value.data is None),
        ],
    }


def _banks(function: Function, with_data: bool) -> list[dict[str, Any]]:
    """The launcher fills bank 0 itself."""
    return [
        {
            "bank": bank,
            "size": len(data),
            "data": data.hex() if bank and with_data else None,
            "relocations": [entry._asdict() for entry in function.bank_relocations.get(bank, ())],
        }
        for bank, data in sorted(function.constant_banks.items())
    ]


def _driver_constants(target: Target) -> dict[str, int]:
    """Where code expects, in bank 0, what the driver would put there."""
    return {name: entry.offset for name, entry in target.bank0.items() if entry.size}


def _mix(function: Function, target: Target) -> dict[str, int]:
    mnemonics = map(get_codec(target.name).mnemonic_of, function.words)
    return dict(Counter(mnemonic or ".raw" for mnemonic in mnemonics).most_common())
