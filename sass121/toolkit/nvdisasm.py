"""nvdisasm as the judge of raw words."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from sass121.bits import WORD_BYTES, pack_words
from sass121.errors import SassError
from sass121.isa.targets import get_target
from sass121.toolkit.programs import call_program

_NOP = 0x000FC000000000000000000000007918
_LOW_HALF = (1 << 64) - 1
_LINE = re.compile(r"^\s+/\*([0-9a-f]+)\*/\s+(.*?)\s*;\s*$", re.MULTILINE)
_REJECTED = re.compile(r"at address 0x([0-9a-f]+)")


def disassemble_words(words: Sequence[int], arch: str) -> list[str | None]:
    """nvdisasm's text for each word, or None where it rejects one. Word n is at address 16 n."""
    machine = f"SM{get_target(arch).number}a"
    # nvdisasm rejects a word whose low half is zero without naming its address.
    rejected = {index for index, word in enumerate(words) if not word & _LOW_HALF}
    batch = [_NOP if index in rejected else word for index, word in enumerate(words)]
    with TemporaryDirectory(prefix="sass121-") as folder:
        path = Path(folder, "words.bin")
        while len(rejected) < len(batch):
            path.write_bytes(pack_words(batch))
            result = call_program("nvdisasm", "-b", machine, "-raw", "-ndf", path)
            if result.returncode == 0:
                texts = {int(at, 16) // WORD_BYTES: s for at, s in _LINE.findall(result.stdout)}
                return [None if n in rejected else texts.get(n) for n in range(len(batch))]
            # One illegal word suppresses the whole listing, so those are masked for another run.
            named = {int(at, 16) // WORD_BYTES for at in _REJECTED.findall(result.stderr)}
            if named <= rejected:
                raise SassError(f"nvdisasm failed: {result.stderr.strip()[:500]}")
            rejected |= named
            for index in named:
                batch[index] = _NOP
    return [None] * len(batch)
