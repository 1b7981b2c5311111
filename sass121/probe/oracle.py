"""Experiments that ask nvdisasm about words, run side by side to share its slow start."""

import re
from collections.abc import Generator, Iterable, Sequence
from typing import NamedTuple, TypeVar

from sass121.isa.control import CONTROL_MASK, REUSE_MASK, Control
from sass121.isa.model import Alias
from sass121.toolkit.nvdisasm import disassemble_anywhere

# Every opcode accepts this control word, and it lets nvdisasm show reuse flags.
PROBE_CONTROL = Control(yields=False, stall=1)

_BATCH_WORDS = 100_000
_UNDEFINED = re.compile(r"INVALID|\?\?\?")

_Result = TypeVar("_Result")


class Answer(NamedTuple):
    word: int
    address: int
    text: str | None  # None where nvdisasm rejects the word

    @property
    def is_defined(self) -> bool:
        return self.text is not None and is_defined(self.text)


# An experiment yields words, is sent nvdisasm's answers, and in the end returns its finding.
Experiment = Generator[Sequence[int], list[Answer], _Result]


def is_defined(text: str) -> bool:
    return _UNDEFINED.search(text) is None


def count_undefined(text: str) -> int:
    return len(_UNDEFINED.findall(text))


def for_probing(word: int) -> int:
    return word & ~(CONTROL_MASK | REUSE_MASK) | PROBE_CONTROL.bits


class Oracle:
    """nvdisasm for one target. The modifiers of declared aliases are taken out of its answers."""

    def __init__(self, arch: str, aliases: Iterable[Alias] = ()) -> None:
        self.arch = arch
        spellings = "|".join({rf"\.{a.modifier}\b(?<={a.mnemonic}\.{a.modifier})" for a in aliases})
        self._alias = re.compile(spellings) if spellings else None

    def ask(self, words: Sequence[int]) -> list[Answer]:
        replies = [
            reply
            for start in range(0, len(words), _BATCH_WORDS)
            for reply in disassemble_anywhere(words[start : start + _BATCH_WORDS], self.arch)
        ]
        return [
            Answer(word, address, self._alias.sub("", text) if text and self._alias else text)
            for word, (address, text) in zip(words, replies, strict=True)
        ]

    def run(self, experiment: Experiment[_Result]) -> _Result:
        try:
            words = next(experiment)
            while True:
                words = experiment.send(self.ask(words))
        except StopIteration as stop:
            result: _Result = stop.value
            return result


def together(experiments: Sequence[Experiment[_Result]]) -> Experiment[list[_Result]]:
    """Several experiments as one, which takes as many rounds as the longest of them."""
    results: dict[int, _Result] = {}
    replies: dict[int, list[Answer] | None] = dict.fromkeys(range(len(experiments)))
    while True:
        batch: list[int] = []
        places = {}
        for index, reply in replies.items():
            try:
                experiment = experiments[index]
                words = next(experiment) if reply is None else experiment.send(reply)
            except StopIteration as stop:
                results[index] = stop.value
            else:
                places[index] = slice(len(batch), len(batch) + len(words))
                batch += words
        if not places:
            return [results[index] for index in range(len(experiments))]
        answers = yield batch
        replies = {index: answers[place] for index, place in places.items()}
