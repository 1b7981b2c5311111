from sass121 import decode
from sass121.asm import build


def texts(source, arch="sm_121", name="k.sass", **options):
    """The instructions that a source gives, as nvdisasm would spell them."""
    program = build(source, arch, name=name, fragment=True, check=False, **options)
    return [
        decode(word, program.target.name, 16 * n).text
        for function in program.functions
        for n, word in enumerate(function.words[: len(program.positions[function.name])])
    ]
