"""Recovery of the entries of given words: `probe recover`."""

from collections.abc import Sequence

from sass121.errors import SassError
from sass121.probe.cover import by_opcode, cover_words
from sass121.probe.habits import with_usual_bits
from sass121.probe.oracle import Oracle, together
from sass121.probe.rendering import Recovered, render_entries
from sass121.probe.roles import with_roles
from sass121.probe.synonyms import with_synonyms


def recover_entries(words: Sequence[int], arch: str, every_form: bool = False) -> str:
    """Table text for these words' forms, or for all forms of their opcodes.

    It owes nothing to the shipped entries, only to their vocabulary and aliases.
    """
    oracle = Oracle(arch)
    groups = by_opcode(words).values()
    constants = oracle.constant_registers
    found = oracle.run(together([cover_words(seeds, constants, every_form) for seeds in groups]))
    if missed := [word for coverage in found for word in coverage.missed]:
        raise SassError(oracle.why_missed(missed[:1])[0])
    forms = [form for coverage in found for form in coverage.forms]
    forms = with_usual_bits(with_roles(forms, oracle.tag), words)
    recovered = Recovered(oracle.tag, oracle.uniform_bits, oracle.version, forms)
    return render_entries(with_synonyms(recovered, words) if every_form else recovered)
