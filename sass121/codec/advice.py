"""Why no form fits an instruction, and what the writer may have meant."""

from collections.abc import Sequence
from difflib import SequenceMatcher, get_close_matches
from itertools import islice, permutations
from typing import TYPE_CHECKING

from sass121.codec.encoder import Encoder
from sass121.codec.placing import align
from sass121.errors import InstructionError
from sass121.isa.model import Brackets, Choice, Form, Number, Term
from sass121.isa.table import Table
from sass121.isa.targets import TABLE_TAGS
from sass121.syntax.instruction import operand_offsets
from sass121.syntax.tree import HeadSyntax, InstructionSyntax, OperandSyntax

if TYPE_CHECKING:
    from sass121.codec.codec import Codec

_MAX_ORDERS = 720
_MAX_LISTED = 24
_KIND_NAMES = {"u": "integer", "s": "integer", "rel": "target", "set": "{n,...}"}


def explain_refusal(codec: "Codec", syntax: InstructionSyntax, text: str) -> InstructionError:
    head, offsets = syntax.head, operand_offsets(text)
    forms = codec.table.forms_named(head.mnemonic)
    spelled = [form for form, _ in codec.encoder.forms_spelled(head)]
    if not forms:
        message = f"unknown mnemonic {head.mnemonic}{nearest(head.mnemonic, codec.table.entries)}"
        offset = offsets[0]
    elif not spelled:
        message, skipped = _about_modifiers(codec.encoder, head, forms)
        offset = offsets[0] + skipped
    elif head.guard and any(any(align(form.operands, syntax.operands)) for form in spelled):
        guard = spelled[0].guard
        kind = f"is guarded by a {describe_term(guard)} register" if guard else "takes no guard"
        message, offset = f"{head.mnemonic} {kind}, not {head.guard.text}", text.find("@")
    else:
        message, offset = _about_operands(syntax, spelled), offsets[min(1, len(offsets) - 1)]
    return InstructionError(message + _on_other_target(codec, syntax), offset)


def nearest(name: str, known: Sequence[str] | dict[str, object] | set[str], dot: str = "") -> str:
    matches = get_close_matches(name, sorted(known), 2)
    return f": did you mean {' or '.join(dot + match for match in matches)}?" if matches else ""


def describe_form(form: Form) -> str:
    """A form as a pattern to write by: `[...]` may be left out."""
    modifiers = "".join(map(_describe_choice, form.modifiers))
    return f"{form.mnemonic}{modifiers} {describe_operands(form, detailed=True)}".rstrip()


def describe_operands(form: Form, detailed: bool = False) -> str:
    pieces = []
    for term in form.operands:
        text = describe_term(term, detailed)
        pieces.append((" " if term.is_joined else ", ") + (f"({text})" if term.default else text))
    return "".join(pieces)[2:]


def describe_term(term: Term, detailed: bool = False) -> str:
    if isinstance(core := term.core, Brackets):
        groups = ("+".join(describe_term(inner, detailed) for inner in g) for g in core.groups)
        text = core.name + "".join(f"[{group}]" for group in groups)
    elif isinstance(core, Number):
        text = _KIND_NAMES.get(core.kind, core.kind) if core.field.width else core.spell(core.bias)
    else:
        names = [name for name in core.names if name]
        text = "|".join(names[:3]) + ("|..." if len(names) > 3 else "")
    if not detailed:
        return text + "".join(f".{c.names[0]}" for c in term.suffixes if not c.field.width)
    text = f"|{text}|" if term.absolute else text
    sign = "".join(name or "" for name in term.sign.names) if term.sign else ""
    return sign + text + "".join(map(_describe_choice, term.suffixes))


def _describe_choice(choice: Choice) -> str:
    names = "|".join(dict.fromkeys(f".{name}" for name in choice.names if name))
    return f"({names})" if "" in choice.names else f"<{names}>" if "|" in names else names


def _parts(choice: Choice) -> set[str]:
    return {part for name in choice.names if name for part in name.upper().split(".")}


def _about_modifiers(encoder: Encoder, head: HeadSyntax, forms: list[Form]) -> tuple[str, int]:
    """The complaint, and how far into the mnemonic and its modifiers the cause is."""
    mnemonic, written = head.mnemonic, head.modifiers
    choices = [choice for form in forms for choice in form.modifiers]
    known = {part for choice in choices for part in _parts(choice)}
    for index, name in enumerate(written):
        skipped = len(".".join((mnemonic, *written[:index])))
        if name not in known and not (index == 0 and encoder.written_alias(head)):
            listed = " ".join(f".{part}" for part in sorted(known)[:_MAX_LISTED])
            hint = nearest(name, known, ".") or f": it has {listed or 'none'}"
            return f"{mnemonic} has no modifier .{name}{hint}", skipped
    for order in islice(permutations(written), _MAX_ORDERS):
        if encoder.forms_spelled(head._replace(modifiers=order)):
            spelling = ".".join((mnemonic, *order))
            return f"the modifiers are out of order: did you mean {spelling}?", len(mnemonic)
    for index, name in enumerate(written):
        for earlier in written[:index]:
            if any({earlier, name} <= {(n or "").upper() for n in c.names} for c in choices):
                skipped = len(".".join((mnemonic, *written[:index])))
                return f".{earlier} and .{name} compete for one field of {mnemonic}", skipped
    closest = max(forms, key=lambda f: len({*written} & set().union(*map(_parts, f.modifiers))))
    problem = "these modifiers do not go together, or one is missing"
    return f"{problem}: the nearest form is {describe_form(closest)}", len(mnemonic)


def _about_operands(syntax: InstructionSyntax, forms: list[Form]) -> str:
    written = ", ".join(map(_describe_written, syntax.operands))
    patterns = list(dict.fromkeys(describe_operands(form) for form in forms))
    patterns.sort(key=lambda pattern: -SequenceMatcher(None, written, pattern).ratio())
    name = ".".join((syntax.head.mnemonic, *syntax.head.modifiers))
    listed = " or ".join(f"'{name} {pattern}'".replace(" '", "'") for pattern in patterns[:2])
    return f"{name} has no form with the operands '{written}': the nearest is {listed}"


def _describe_written(operand: OperandSyntax) -> str:
    if operand.groups:
        groups = ("+".join(map(_describe_written, group)) for group in operand.groups)
        return operand.text.lower() + "".join(f"[{group}]" for group in groups)
    return operand.text if operand.kind == "name" else operand.kind


def _on_other_target(codec: "Codec", syntax: InstructionSyntax) -> str:
    for tag in TABLE_TAGS:
        if tag != codec.table.tag:
            try:
                Encoder(Table(tag, codec.files)).encode(syntax.head, syntax.operands, 0, None)
            except InstructionError:
                continue
            return f" (this form exists only on {tag})"
    return ""
