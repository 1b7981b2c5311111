"""Records the golden words of targets that have encodings alone: `... sm_80 sm_100`.

`compiled.txt` has a word of each form that ptxas makes from golden/probes/. `confirmed.txt` has a
random word of each other opcode, as nvdisasm reads it.
"""

import random
import sys

from sass121.bits import format_word
from sass121.codec import get_codec
from sass121.files import data_path, write_atomically
from sass121.golden.record import record
from sass121.isa.control import REUSE_MASK, Control
from sass121.isa.sampling import random_words
from sass121.probe.corpus import compile_all_probes
from sass121.toolkit.nvdisasm import widest_variant
from sass121.toolkit.programs import program_version


def main(tag: str) -> None:
    codec, arch = get_codec(tag), widest_variant(tag)
    compiled = {codec.form_of(word): word for word in reversed(compile_all_probes(tag))}
    covered = {(form.mnemonic, form.opcode) for form in compiled}
    others = {(form.mnemonic, form.opcode): form for form in codec.table.forms()}
    drawn = [
        Control().apply(word & ~(form.ignored_mask | REUSE_MASK) | form.usual & form.ignored_mask)
        for key, form in others.items()
        if key not in covered
        for word in random_words(form, 1, random.Random(form.opcode))
    ]
    origins = {
        "compiled": (
            compiled.values(),
            f"the probes, compiled by ptxas {program_version('ptxas')}",
        ),
        "confirmed": (drawn, "a random draw"),
    }
    folder = data_path("golden", "words", tag)
    folder.mkdir(exist_ok=True)
    for name, (words, origin) in origins.items():
        ordered = sorted(words, key=lambda word: (codec.form_of(word).mnemonic, word & 0xFFF))
        listed = "\n".join(map(format_word, ordered)).encode()
        text = record(listed, "WORDS", arch).replace("from WORDS;", f"from {origin};")
        write_atomically(folder / f"{name}.txt", text)


if __name__ == "__main__":
    for target in sys.argv[1:]:
        main(target)
