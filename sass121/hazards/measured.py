"""Latencies measured on a chip, which take the place of the model's for the pairs they name."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from sass121.errors import SassError
from sass121.files import read_text
from sass121.hazards.units import Units
from sass121.isa.targets import get_target

FORMAT = "sass121-latencies"
VERSION = 1
MAX_CYCLES = 64
_FILES = ("R", "UR", "P", "UP")


class Measurement(NamedTuple):
    writer: str  # a mnemonic with any modifiers: "IMAD.WIDE"
    reader: str
    file: str
    cycles: int


class Floor(NamedTuple):
    """A row of the matrix: the least right gap between two instructions that share a register."""

    hazard: str
    earlier: str
    later: str
    cycles: int
    ways: Mapping[str, int] = MappingProxyType({})  # the same, for each way of running them


class Measured(NamedTuple):
    arch: str
    device: str
    rows: tuple[Measurement, ...]

    def find(self, units: Units, file: str, writer: str, reader: str) -> int | None:
        """The cycles between two opcodes; the largest, where several rows fit."""
        fitting = (
            row.cycles
            for row in self.rows
            if row.file == file
            and _stands_for(units, row.writer, writer)
            and _stands_for(units, row.reader, reader)
        )
        return max(fitting, default=None)


def _stands_for(units: Units, name: str, opcode: str) -> bool:
    """IMAD stands for IMAD.U32, but not for IMAD.WIDE, which has another timing."""
    mnemonic, *required = name.split(".")
    other, *modifiers = opcode.split(".")
    return (
        mnemonic == other
        and set(required) <= set(modifiers)
        and units.find(mnemonic, required) is units.find(other, modifiers)
    )


def measured_document(arch: str, device: str, rows: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """What `load_latencies` reads. A row has a writer, a reader, cycles and perhaps a file."""
    latencies = [dict(row) for row in rows]
    return {
        "format": FORMAT,
        "version": VERSION,
        "arch": arch,
        "device": device,
        "latencies": latencies,
    }


def load_latencies(path: str | Path) -> Measured:
    try:
        return _parse_document(json.loads(read_text(path)))
    except (ValueError, RecursionError) as error:
        raise SassError(f"{path} is not a file of measured latencies: {error}") from None


def _parse_document(document: Any) -> Measured:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'it must be an object whose "format" is "{FORMAT}"')
    if document.get("version") != VERSION:
        raise ValueError(f"its version is {document.get('version')!r}, and only {VERSION} is known")
    if not isinstance(document.get("latencies"), list):
        raise ValueError('"latencies" must be a list')
    arch = get_target(str(document.get("arch"))).name
    rows = tuple(map(_parse_row, document["latencies"]))
    return Measured(arch, str(document.get("device", "a chip")), rows)


def _parse_row(row: Any) -> Measurement:
    match row:
        case {"writer": str(writer), "reader": str(reader), "cycles": int(cycles)} if (
            1 <= cycles <= MAX_CYCLES and row.get("file", "R") in _FILES
        ):
            return Measurement(writer.upper(), reader.upper(), row.get("file", "R"), cycles)
    raise ValueError(
        f"{json.dumps(row)} needs a writer, a reader and 1 to {MAX_CYCLES} cycles, "
        f"and its file must be one of {', '.join(_FILES)}"
    )
