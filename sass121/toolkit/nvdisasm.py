"""nvdisasm as the judge of raw words."""

import re
from collections.abc import Sequence
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

from sass121.bits import WORD_BYTES, pack_words
from sass121.errors import SassError
from sass121.isa.targets import get_target
from sass121.toolkit.programs import call_program

_NOP = 0x000FC000000000000000000000007918
_OPCODE_BITS = 0xFFF
_LINE = re.compile(r"^ +/\*([0-9a-f]+)\*/ +(.*[^ ;]) *; *$", re.MULTILINE)
_REJECTED = re.compile(r"at address 0x([0-9a-f]+)")


def disassemble_words(words: Sequence[int], arch: str) -> list[str | None]:
    """nvdisasm's text for each word, or None where it rejects one. Word n is at address 16 n."""
    return [text for _, text in _disassemble(words, arch, keeps_places=True)]


def disassemble_anywhere(words: Sequence[int], arch: str) -> list[tuple[int, str | None]]:
    """Each word's address and text. Faster where many are rejected, as the rest close up."""
    return _disassemble(words, arch, keeps_places=False)


def _disassemble(
    words: Sequence[int], arch: str, keeps_places: bool
) -> list[tuple[int, str | None]]:
    # Opcode 0 is illegal, and nvdisasm rejects some such words without naming their address.
    rejected = {index for index, word in enumerate(words) if not word & _OPCODE_BITS}
    answers: list[tuple[int, str | None]] = [(0, None)] * len(words)
    while len(rejected) < len(words):
        indices = [index for index in range(len(words)) if keeps_places or index not in rejected]
        result = _run([_NOP if index in rejected else words[index] for index in indices], arch)
        if result.returncode == 0:
            for digits, text in _LINE.findall(result.stdout):
                address = int(digits, 16)
                if (index := indices[address // WORD_BYTES]) not in rejected:
                    answers[index] = address, text
            break
        # One illegal word suppresses the whole listing, so there is another run without them.
        named = {indices[int(at, 16) // WORD_BYTES] for at in _REJECTED.findall(result.stderr)}
        if named <= rejected:
            raise SassError(f"nvdisasm failed: {result.stderr.strip()[:500]}")
        rejected |= named
    return answers


def _run(words: Sequence[int], arch: str) -> CompletedProcess[str]:
    with TemporaryDirectory(prefix="sass121-") as folder:
        path = Path(folder, "words.bin")
        path.write_bytes(pack_words(words))
        return call_program("nvdisasm", "-b", f"SM{get_target(arch).number}a", "-raw", "-ndf", path)
