"""Forms to table text. `reader` is the way back; docs/tables.md describes the notation."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from sass121.bits import BitField, set_bits
from sass121.isa.model import OPCODE_FIELD, Brackets, Choice, Form, Number, Span, Term
from sass121.isa.reader import DEFAULT_GUARD, HOLE, ROLES, SILENT

_SPARSE_GAP = 3
_LONGEST_INLINE_ENUM = 60


class Writer:
    """Writes forms in the vocabulary of a table, and names the long enumerations that it lacks."""

    def __init__(
        self, enums: Mapping[str, Sequence[str | None]], slots: Mapping[str, Term]
    ) -> None:
        self._enum_names: dict[tuple[str | None, ...], str] = {}
        self.learn(enums)
        self._mnemonic = ""
        self._slots: dict[str, tuple[str, list[str]]] = {}
        for name, term in slots.items():  # one by one: a slot may be made of earlier ones
            self._slots[name] = self._parts(term)
        self.new_enums: dict[str, tuple[str | None, ...]] = {}

    def learn(self, enums: Mapping[str, Sequence[str | None]]) -> None:
        for name, names in enums.items():
            self._enum_names.setdefault(_trimmed(names), name)

    def entries(self, forms: Iterable[Form]) -> list[tuple[str, str]]:
        """Each form as the `op` line that it stands under, and its own line."""
        return [(self._header(form), self._line(form)) for form in forms]

    def _header(self, form: Form) -> str:
        self._mnemonic = form.mnemonic
        words = ["op", form.mnemonic, *("." + self._choice(choice) for choice in form.modifiers)]
        if form.guard is None:
            words.append("guard=none")
        elif _joined(*self._parts(form.guard)) != DEFAULT_GUARD:
            words.append(f"guard={self._term(form.guard)}")
        return " ".join([*words, *sorted(form.traits)])

    def _line(self, form: Form) -> str:
        operands = "".join(
            (" " if term.is_joined else ", ") + self._term(term) for term in form.operands
        )
        conditions = _settings(form.fixed_mask & ~OPCODE_FIELD.mask, form.fixed_bits)
        conditions += [f"usually:{setting}" for setting in _settings(form.usual, form.usual)]
        columns = [opcode_text(form.opcode).ljust(4), operands[2:], " ".join(conditions)]
        return "  " + "  ".join(column for column in columns if column).rstrip()

    def _term(self, term: Term) -> str:
        core, options = self._parts(term)
        fitting = [
            (len(own), name)
            for name, (slot_core, own) in self._slots.items()
            if slot_core == core and _extends(options, own)
        ]
        if not fitting:
            return _joined(core, options)
        _, name = max(fitting, key=lambda fit: fit[0])
        return _joined(name, [option for option in options if option not in self._slots[name][1]])

    def _parts(self, term: Term) -> tuple[str, list[str]]:
        options = []
        if isinstance(core := term.core, Brackets):
            groups = (f"[{'+'.join(map(self._term, group))}]" for group in core.groups)
            text = core.name + "".join(groups)
            options += ["spaced"] * core.is_spaced
        elif isinstance(core, Choice):
            text = self._choice(core) if core.field.width else f"'{core.names[0]}'"
        else:
            text = _number(core)
            options += ["reversed"] * core.is_reversed
            options += [f"not={'|'.join(map(str, core.excluded))}"] * bool(core.excluded)
        options += [_flag(choice) for choice in (term.sign, term.absolute) if choice]
        options += ["enclosed"] * term.bars_enclose
        options += ["." + self._choice(choice) for choice in term.suffixes]
        options += [f"?{term.default}"] * (term.default is not None)
        options += [name for name, role in ROLES.items() if role == (term.is_read, term.is_written)]
        return text, options + self._span(term.span)

    def _span(self, span: Span) -> list[str]:
        counts = Choice(span.field, tuple(map(str, span.counts)))
        return ["x" + self._choice(counts)] if span != Span() else []

    def _choice(self, choice: Choice) -> str:
        names, field = _trimmed(choice.names), choice.field
        if not field.width:
            return str(names[0])
        if field.width == 1 and names[0] == "" and names[-1]:
            return f"{names[1]}@{field}"
        inline = "{" + ",".join(enum_values(names)) + "}"
        if names not in self._enum_names and len(inline) > _LONGEST_INLINE_ENUM:
            stem, taken = self._mnemonic.lower(), set(self._enum_names.values())
            fresh = next(n for k in range(1, len(taken) + 2) if (n := f"{stem}_{k}") not in taken)
            self._enum_names[names], self.new_enums[fresh] = fresh, names
        name = self._enum_names.get(names)
        return f"{{{name}}}@{field}" if name else f"{inline}@{field}"


def op_blocks(entries: Iterable[tuple[str, str]]) -> list[str]:
    return [
        "\n".join([header, *(line for _, line in block)])
        for header, block in groupby(entries, key=lambda entry: entry[0])
    ]


def opcode_text(opcode: int) -> str:
    """Bits 0 to 11 in hex; a fourth digit in front is bit 91."""
    return f"{opcode:03x}"


def enum_values(names: Sequence[str | None]) -> list[str]:
    values: list[str] = []
    gap = 0
    for value, name in enumerate(names):
        if name is None:
            gap += 1
            continue
        spelled = name or SILENT
        values += [f"{value}={spelled}"] if gap >= _SPARSE_GAP else [*[HOLE] * gap, spelled]
        gap = 0
    return values


def enum_line(name: str, names: Sequence[str | None]) -> str:
    return f"enum {name}  {' '.join(enum_values(names))}"


def _trimmed(names: Sequence[str | None]) -> tuple[str | None, ...]:
    last = max(value for value, name in enumerate(names) if name is not None)
    return tuple(names[: last + 1])


def _extends(options: list[str], own: list[str]) -> bool:
    """A slot's suffixes come before those that are added to it."""
    suffixes, own_suffixes = ([o for o in each if o[0] == "."] for each in (options, own))
    return {*own} <= {*options} and suffixes[: len(own_suffixes)] == own_suffixes


def _joined(core: str, options: list[str]) -> str:
    return f"{core}({' '.join(options)})" if options else core


def _number(number: Number) -> str:
    if not number.field.width:
        return f"{number.kind}={number.bias}"
    shift = f"<<{number.shift}" if number.shift else ""
    return f"{number.kind}@{number.field}{shift}" + (f"{number.bias:+}" if number.bias else "")


def _flag(choice: Choice) -> str:
    symbol = "".join(name or "" for name in choice.names)
    return f"{symbol}{choice.field}" + ("=0" if choice.field.width and choice.names[0] else "")


def _settings(mask: int, word: int) -> list[str]:
    fields = (BitField(range(start, start + n)) for start, n in BitField(set_bits(mask)).runs)
    values = {field: field.extract(word) for field in fields}
    return [f"{field}={value if value < 10 else hex(value)}" for field, value in values.items()]
