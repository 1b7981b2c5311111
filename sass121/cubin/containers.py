"""The cubins inside fatbins, executables and libraries."""

import re
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from elftools.elf.elffile import ELFFile

from sass121.errors import SassError
from sass121.toolkit.libraries import extract_cubins
from sass121.toolkit.programs import run_program

_DEVICE_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
_TARGET_IN_NAME = re.compile(r"\.(sm_\d+[a-z]?)\.cubin$", re.MULTILINE)


def require_device_code(data: bytes) -> None:
    try:
        host = ELFFile(BytesIO(data))  # type: ignore[no-untyped-call,unused-ignore]
        machine = host["e_machine"]
        found = any(map(host.has_section, _DEVICE_SECTIONS))
    except Exception as error:  # on a damaged file, pyelftools raises built-in errors too
        raise SassError(f"truncated or corrupt ELF file: {error}") from None
    if not found:
        raise SassError(f"an ELF file for {machine} that is no cubin and holds no GPU code")


def extract(data: bytes, targets: Sequence[str]) -> dict[str, bytes]:
    """The cubins for these targets, by names such as `3.sm_121`."""
    with TemporaryDirectory(prefix="sass121-") as folder:
        path = Path(folder, "input")
        path.write_bytes(data)
        present = set(
            _TARGET_IN_NAME.findall(run_program("cuobjdump", "-lelf", path.name, cwd=folder))
        )
        if present.isdisjoint(targets):
            held, wanted = ", ".join(sorted(present)), ", ".join(targets)
            raise SassError(
                f"it holds cubins for {held}, and none for {wanted}"
                if present
                else "it holds no machine code, only PTX or LTO code: compile that first"
            )
        return {
            ".".join(name.split(".")[-3:-1]): cubin
            for target in targets
            if target in present
            for name, cubin in extract_cubins(path, f".{target}.cubin").items()
        }
