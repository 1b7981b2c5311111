"""Recovery from start to end: of one word's entry, and of the whole tables."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sass121.bits import format_word
from sass121.errors import SassError
from sass121.isa.model import OPCODE_FIELD, Form
from sass121.isa.table import Table, shipped_files, vocabulary
from sass121.isa.targets import TABLE_TAGS, get_target
from sass121.probe.cover import Coverage, cover_words
from sass121.probe.habits import with_usual_bits
from sass121.probe.oracle import Oracle, for_probing, together
from sass121.probe.rendering import render_entries, render_tables
from sass121.probe.roles import with_roles
from sass121.probe.scan import find_opcodes, table_hints
from sass121.probe.synonyms import with_synonyms


def recover_entries(words: Sequence[int], arch: str, every_form: bool = False) -> str:
    """Table text for these words' forms, or for all forms of their opcodes.

    It owes nothing to the shipped entries, only to their vocabulary and aliases.
    """
    tag = get_target(arch).tables
    coverage = _cover(words, tag, every_form)
    if coverage.missed:
        raise SassError(_why_missed(coverage.missed[0], tag))
    forms = with_usual_bits(with_roles(coverage.forms, tag), words)
    return render_entries(forms, tag)


def recover_tables(
    compiled: Mapping[str, Sequence[int]], report: Callable[[str], object]
) -> dict[str, str]:
    """Every table file's text by its name. `compiled` has the compiler's words for each target."""
    known = {tag: table_hints(Table(tag, shipped_files())) for tag in TABLE_TAGS}
    hints = [word for words in (*known.values(), *compiled.values()) for word in words]

    def recover(tag: str) -> list[Form]:
        report(f"{tag}: scanning the opcode space")
        seeds = [answer.word for answer in _oracle(tag).run(find_opcodes(hints)).values()]
        report(f"{tag}: recovering {len(seeds)} opcodes")
        coverage = _cover([*seeds, *compiled[tag], *known[tag]], tag, explore=True)
        for word in coverage.missed:
            report(f"{tag}: {_why_missed(word, tag)}")
        report(f"{tag}: reading the life ranges of {len(coverage.forms)} forms")
        forms = with_usual_bits(with_roles(coverage.forms, tag), compiled[tag])
        return with_synonyms(forms, tag, compiled[tag])

    families = {
        mnemonic: Path(entries[0].file).stem
        for tag in TABLE_TAGS
        for mnemonic, entries in Table(tag, shipped_files()).entries.items()
    }
    with ThreadPoolExecutor() as threads:  # most of the time goes to waiting for nvdisasm
        forms = dict(zip(TABLE_TAGS, threads.map(recover, TABLE_TAGS), strict=True))
    return render_tables(forms, families)


def _oracle(tag: str) -> Oracle:
    return Oracle(tag, Table(tag, [vocabulary()]).aliases)


def _cover(words: Sequence[int], tag: str, explore: bool) -> Coverage:
    by_opcode: dict[int, list[int]] = defaultdict(list)
    for word in words:
        by_opcode[OPCODE_FIELD.extract(word)].append(word)
    constants = get_target(tag).constant_registers
    experiments = [cover_words(by_opcode[code], constants, explore) for code in sorted(by_opcode)]
    found = _oracle(tag).run(together(experiments))
    return Coverage(
        [form for each in found for form in each.forms],
        [word for each in found for word in each.missed],
    )


def _why_missed(word: int, tag: str) -> str:
    (answer,) = _oracle(tag).ask([for_probing(word)])
    if answer.text is None:
        return f"nvdisasm rejects {format_word(word)} on {tag}"
    if not answer.is_defined:
        return f"nvdisasm leaves part of {format_word(word)} undefined: {answer.text}"
    return f"no entry for {format_word(word)} ({answer.text}) passed the test on random words"
