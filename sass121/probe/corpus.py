"""Words of real code, to measure the tables on and to learn the compiler's habits from."""

from collections import defaultdict
from collections.abc import Iterable

from sass121.cubin import load
from sass121.cubin.inputs import format_of
from sass121.files import read_text
from sass121.golden import words as golden
from sass121.isa.control import CONTROL_MASK, NO_YIELD_BIT
from sass121.isa.model import OPCODE_FIELD
from sass121.isa.targets import DEFAULT_ARCH, get_target

_TEXT_BITS = ~CONTROL_MASK | NO_YIELD_BIT
_MODE_BITS = OPCODE_FIELD.mask | (1 << 105) - (1 << 68)
_EXAMPLES_A_MODE = 4
_CONFIRMED_WORDS = "confirmed"  # in the name of a golden file whose words no compiler made


def own_arch(name: str, data: bytes) -> str:
    return load(data, name)[0].target.name if format_of(data) == "cubin" else DEFAULT_ARCH


def distinct_words(files: Iterable[tuple[str, bytes]], arch: str) -> tuple[int, list[int]]:
    """How many instructions these files have for the target's tables, and one of each text."""
    tag = get_target(arch).tables
    total, words = 0, {}
    for name, data in files:
        for image in load(data, name, None if data.startswith(b"\x7fELF") else arch):
            for function in image.functions if image.target.tables == tag else ():
                code = function.words
                total += len(code)
                words.update({word & _TEXT_BITS: word for word in code})
    return total, list(words.values())


def compiled_examples(files: Iterable[tuple[str, bytes]], tag: str) -> list[int]:
    """The compiler's golden words, and a few of each opcode and mode from these files."""
    paths = [path for path in golden.shipped_files() if _CONFIRMED_WORDS not in path.name]
    cases = [case for path in paths for case in golden.read_cases(read_text(path), str(path))]
    by_mode: dict[int, list[int]] = defaultdict(list)
    for word in distinct_words(files, tag)[1]:
        by_mode[word & _MODE_BITS].append(word)
    sampled = [word for words in by_mode.values() for word in words[:_EXAMPLES_A_MODE]]
    return [case.word for case in cases if get_target(case.arch).tables == tag] + sampled
