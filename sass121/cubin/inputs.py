"""Machine code in whatever form people have it: cubins, fatbins, libraries, raw or hex words."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from sass121.bits import WORD_BYTES, pack_words
from sass121.cubin import elf
from sass121.cubin.function import Function
from sass121.cubin.reader import Cubin, list_names, read_cubin
from sass121.errors import Diagnostic, SassError, SourceError
from sass121.files import decode_text
from sass121.isa.targets import DEFAULT_ARCH, TARGETS, Target, get_target, is_target
from sass121.syntax.source import split_lines
from sass121.syntax.words import holds_only_words, read_words

UNNAMED_KERNEL = "kernel"
_FATBIN_MAGIC = b"\x50\xed\x55\xba"
_ARCHIVE_MAGIC = b"!<arch>\n"
_HEX_WORDS = re.compile(r"\s*(?:0[xX])?[0-9a-fA-F]{32}[ \t]*(?:\n|$)")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19]")
_SNIFFED_BYTES = 4096


class Image(NamedTuple):
    """One cubin, or one run of words, with the functions that were asked for."""

    name: str
    target: Target
    functions: list[Function]
    cubin: Cubin | None
    format: str = "cubin"  # or "raw" or "hex"


def is_binary(data: bytes) -> bool:
    """Whether `load` is the way to read this, and not the assembler."""
    return format_of(data) is not None


def load(
    data: bytes,
    name: str = "<input>",
    arch: str | None = None,
    kernels: Sequence[str] = (),
    format: str | None = None,
) -> list[Image]:
    """`arch` picks among a library's cubins, or is the target of bare words.

    `kernels` are names or shell patterns. `format` is "raw" or "hex" to overrule the guess.
    """
    try:
        return choose(_load_all(data, name, arch, format or format_of(data)), kernels)
    except SassError as error:
        error.args = (f"{name}: {error}",)
        raise


def choose(images: Sequence[Image], kernels: Sequence[str]) -> list[Image]:
    """Only the functions that a name or pattern matches. Each must match one."""
    if not kernels:
        return list(images)
    everything = [function for image in images for function in image.functions]
    for pattern in kernels:
        if not any(_matches(function, [pattern]) for function in everything):
            raise SassError(f"no kernel matches {pattern!r}: there are {list_names(everything)}")
    chosen = [
        image._replace(functions=[f for f in image.functions if _matches(f, kernels)])
        for image in images
    ]
    return [image for image in chosen if image.functions]


def _matches(function: Function, patterns: Sequence[str]) -> bool:
    return any(function.name == text or fnmatchcase(function.name, text) for text in patterns)


def format_of(data: bytes) -> str | None:
    if data.startswith(elf.MAGIC):
        machine = int.from_bytes(data[18:20], "little")
        return "cubin" if machine == elf.CUDA_MACHINE or len(data) < elf.HEADER.size else "host"
    if data.startswith((_FATBIN_MAGIC, _ARCHIVE_MAGIC)):
        return "fatbin"
    start = decode_text(data[:_SNIFFED_BYTES])
    if _HEX_WORDS.match(start) or _lists_words(start, len(data) > _SNIFFED_BYTES):
        return "hex"
    if _looks_like_words(data[:_SNIFFED_BYTES]):
        return "raw" if len(data) % WORD_BYTES == 0 else "unknown"
    return "unknown" if _CONTROL_CHARACTER.search(start) else None


def _looks_like_words(data: bytes) -> bool:
    """No instruction sets the top two bits. Text lacks zero bytes, or in UTF-16 is half zeros."""
    is_wide_text = not _CONTROL_CHARACTER.search(decode_text(data))
    tops = data[WORD_BYTES - 1 :: WORD_BYTES]
    return bool(tops) and 0 in data and max(tops) < 0x40 and not is_wide_text


def _load_all(data: bytes, name: str, arch: str | None, format: str | None) -> list[Image]:
    if format == "cubin":
        return [_image(name, data)]
    if format in ("host", "fatbin"):
        return _extract(data, name, arch, format)
    if format not in ("raw", "hex"):
        cause = f"it starts with the bytes {data[:4].hex(' ')}" if data else "it is empty"
        raise SassError(f"not a cubin, fatbin, library or list of 16-byte words: {cause}")
    code = _read_hex(data) if format == "hex" else data
    if len(code) % WORD_BYTES:
        raise SassError(f"{len(code)} bytes of code is not a multiple of {WORD_BYTES}")
    target = get_target(arch or DEFAULT_ARCH)
    function = Function(UNNAMED_KERNEL, code, parameters_offset=target.parameters_offset)
    return [Image(name, target, [function], None, format)]


def _image(name: str, data: bytes) -> Image:
    cubin = read_cubin(data)
    return Image(name, cubin.target, cubin.functions, cubin)


def _lists_words(start: str, is_cut: bool) -> bool:
    """Whether the start of a text holds words in parts, as an array or cuobjdump's comments do."""
    if "target:" in start:  # a golden file, whose words may be for another target
        return False
    whole = start.rpartition(" ")[0] if is_cut else start
    try:
        # The last line closes any comment that the cut has left open.
        return holds_only_words(split_lines(f"{whole}\n//*/", "")[:-1])
    except SourceError:
        return False


def _read_hex(data: bytes) -> bytes:
    words = []
    for found in read_words(split_lines(decode_text(data), "")):
        if isinstance(found, Diagnostic):
            raise SassError(f"line {found.line}: {found.message}")
        words.append(found[0])
    return pack_words(words)


def _extract(data: bytes, name: str, arch: str | None, format: str) -> list[Image]:
    from sass121.cubin.containers import extract
    from sass121.cubin.hosts import host_regions

    if format == "host":
        host_regions(data)  # refuses a file with no GPU code
    if arch is None:
        timed = [target.name for target in TARGETS.values() if target.latencies]
        cubins = extract(data, timed, otherwise=list(TARGETS))
    else:
        cubins = extract(data, _variants(get_target(arch)))
    images = [_image(f"{name}:{member}", cubin) for member, cubin in cubins.items()]
    return [image for image in images if image.functions] or images  # linking adds an empty one


def _variants(target: Target) -> list[str]:
    """`sm_90` stands for `sm_90a` too."""
    names = (target.name + variant for variant in ("", "a", "f"))
    return [name for name in names if is_target(name)]
