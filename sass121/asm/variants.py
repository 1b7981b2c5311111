"""What ptxas allows only for a target's `a` or `f` variant."""

from collections.abc import Iterator, Sequence

from sass121.asm.draft import Draft
from sass121.asm.report import Report
from sass121.codec import Codec, get_codec
from sass121.errors import InstructionError
from sass121.isa.targets import SPECIFIC, Target, get_target, is_target
from sass121.syntax.source import Line

_OPCODE_MASK = 0xFFF
_PLAIN_SHARED_BYTES = 48 << 10
_NARROW = ("E2M1", "E2M3", "E3M2")
# By mnemonic, the modifiers of which any one needs the variant. With none, every form does.
_NEEDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("OMMA", "USETMAXREG", "WARPGROUP", "HGMMA", "IGMMA", "QGMMA", "BGMMA"), ()),
    **dict.fromkeys(("UTCHMMA", "UTCIMMA", "UTCQMMA", "UTCOMMA", "LDTM", "STTM"), ()),
    "QMMA": ("SF", *_NARROW),
    "F2FP": ("E8", *_NARROW),
    "LDSM": ("MT1616", "M816"),
    "STSM": ("MT168",),
}


def with_variant(target: Target, drafts: Sequence[Draft], report: Report, is_fixed: bool) -> Target:
    """The target that the code needs. A cubin's listing keeps its own, so an edit is refused."""
    name = target.chip + SPECIFIC
    for draft in () if target.is_specific else drafts:
        if draft.resources.get(".shared", 0) > _PLAIN_SHARED_BYTES:
            need = f"needs {name}" if is_target(name) else "must be dynamic"
            problem = f"static shared memory beyond {_PLAIN_SHARED_BYTES} bytes {need}"
            if is_fixed or target.variant or not is_target(name):
                draft.faults.append(draft.line.error(f"{problem}, and this is {target.name}"))
            else:
                report.warning(draft.line, f"{problem}, so the cubin is for that target")
                return get_target(name)
    if target.variant or not is_target(name):
        return target
    for draft in drafts:
        for line, form in _specific_forms(draft, get_codec(target.name)):
            if is_fixed:
                draft.faults.append(line.error(f"{form} needs {name}, and this is {target.name}"))
                break
            if target.runs_on != get_target(name).runs_on:
                report.warning(line, f"{form} needs {name}, so the cubin runs on that chip alone")
            return get_target(name)
    return target


def _specific_forms(draft: Draft, codec: Codec) -> Iterator[tuple[Line, str]]:
    samples = {word & _OPCODE_MASK: word for word in draft.words}
    opcodes = {opcode for opcode, word in samples.items() if codec.mnemonic_of(word) in _NEEDS}
    for word, line in zip(draft.words, draft.lines, strict=False) if opcodes else ():
        if word & _OPCODE_MASK in opcodes:
            try:
                instruction = codec.decode(word)
            except InstructionError:
                continue  # a `.raw` word, of which the checker warns
            modifiers = _NEEDS.get(instruction.mnemonic)
            found = [name for name in instruction.modifiers if name in (modifiers or ())]
            if found or modifiers == ():
                yield line, ".".join([instruction.mnemonic, *found[:1]])
