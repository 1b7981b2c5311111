"""The cubins inside fatbins, executables and libraries."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from sass121.errors import SassError
from sass121.toolkit.libraries import extract_cubins
from sass121.toolkit.programs import run_program

_TARGET_IN_NAME = re.compile(r"\.(sm_\d+[a-z]?)\.cubin$", re.MULTILINE)


def extract(data: bytes, targets: Sequence[str], otherwise: Sequence[str] = ()) -> dict[str, bytes]:
    """The cubins for these targets, by names such as `3.sm_121`; failing any, `otherwise`."""
    with TemporaryDirectory(prefix="sass121-") as folder:
        path = Path(folder, "input")
        path.write_bytes(data)
        present = set(
            _TARGET_IN_NAME.findall(run_program("cuobjdump", "-lelf", path.name, cwd=folder))
        )
        if otherwise and present.isdisjoint(targets):
            targets = otherwise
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
