"""Mnemonics of any target, found by words of their description."""

from sass121.codec import Codec
from sass121.explain.facts import all_tables
from sass121.isa.glossary import describe


def search_mnemonics(codec: Codec, words: str) -> set[str]:
    """Those whose name, family, sentence, PTX or modifiers hold every one of the words."""
    modifiers: dict[str, set[str]] = {}
    for table in all_tables(tuple(codec.files)):
        for mnemonic in table.entries:
            modifiers.setdefault(mnemonic, set()).update(table.modifiers_of(mnemonic))

    def matches(mnemonic: str) -> bool:
        entry = describe(mnemonic)
        spellings = [f"{mnemonic}.{name}" for name in modifiers[mnemonic]]
        text = " ".join([mnemonic, entry.family, entry.sentence or "", entry.ptx or "", *spellings])
        return all(word in text.lower() for word in words.lower().split())

    return set(filter(matches, modifiers))
