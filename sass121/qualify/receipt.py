"""The receipt: a record of a qualification that its owner can publish as it is."""

import platform
import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, get_args

from sass121.chip import Device
from sass121.qualify.outcome import Status
from sass121.qualify.running import Result

FORMAT = "sass121-receipt"
VERSION = 1

_FOLDERS = re.compile(r"(?<![\w./])~?/(?:[^\s/]+/)+")


def make_receipt(
    results: Sequence[Result], device: Device | None, quick: bool, seconds: float
) -> dict[str, Any]:
    counts = Counter(result.outcome.status for result in results)
    return {
        "format": FORMAT,
        "version": VERSION,
        "sass121": _release(),
        "date": datetime.now(UTC).date().isoformat(),
        "machine": platform.machine(),
        "python": platform.python_version(),
        "chip": device and _describe(device),
        "quick": quick,
        "seconds": round(seconds, 1),
        "passed": not counts["failed"],
        "counts": {status: counts[status] for status in get_args(Status)},
        "items": [_without_folders(_item(result)) for result in results],
    }


def _release() -> str | None:
    try:
        return version("sass121")
    except PackageNotFoundError:  # a checkout that was never installed
        return None


def _describe(device: Device) -> dict[str, object]:
    return {
        "name": device.name,
        "arch": device.arch,
        "driver": device.driver_version,
        **device.limits._asdict(),
    }


def _item(result: Result) -> dict[str, object]:
    status, reason, details = result.outcome
    item = {"name": result.name, "status": status, "reason": reason}
    return item | {"seconds": round(result.seconds, 2)} | ({"details": details} if details else {})


def _without_folders(value: Any) -> Any:
    """A path in a message may name the user or the host, so only the file's own name stays."""
    if isinstance(value, str):
        home = str(Path.home()).rstrip("/")
        return _FOLDERS.sub("", value.replace(f"{home}/", "/home/") if home else value)
    if isinstance(value, dict):
        return {key: _without_folders(inner) for key, inner in value.items()}
    return list(map(_without_folders, value)) if isinstance(value, list | tuple) else value
