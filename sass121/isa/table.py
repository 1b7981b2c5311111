"""The tables of one target. Entries are read when first asked for, which keeps start-up short."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sass121.errors import Diagnostic, SassError, SourceError
from sass121.files import read_text
from sass121.isa.model import FLOW_TRAITS, Alias, Form
from sass121.isa.reader import Reader, read_alias, read_opcode
from sass121.isa.targets import TABLE_TAGS, get_target
from sass121.isa.writer import Writer

FORMAT_VERSION = 1
TABLES_FOLDER = Path(__file__).with_name("tables")

_TAG = re.compile(r"\s\[(sm_\w+)\]$")


class TableFile(NamedTuple):
    name: str
    text: str

    @classmethod
    def read(cls, path: str | Path) -> "TableFile":
        return cls(str(path), read_text(path))


class Entry(NamedTuple):
    """A form's line and the `op` line above it, not yet read."""

    header: str
    line: str
    file: str
    number: int


def vocabulary() -> TableFile:
    """The names that every table may use, and the aliases."""
    return TableFile.read(TABLES_FOLDER / "common.isa")


def shipped_files() -> list[TableFile]:
    return [TableFile.read(path) for path in sorted(TABLES_FOLDER.glob("*.isa"))]


class Table:
    """Where entries of several files describe one word or one text, the first file wins."""

    def __init__(self, tag: str, files: Iterable[TableFile]) -> None:
        self.tag = tag
        self.aliases: list[Alias] = []
        self.entries: dict[str, list[Entry]] = defaultdict(list)  # by mnemonic
        self._by_opcode: dict[int, list[Entry]] = defaultdict(list)
        self._flow: dict[str, list[tuple[list[str], str]]] = defaultdict(list)  # by mnemonic
        self._enums: dict[str, str] = {}
        self._slots: dict[str, str] = {}
        self._readers: dict[str, Reader] = {}
        self._forms: dict[Entry, Form] = {}
        for file in files:
            self._add_file(file)

    @property
    def opcodes(self) -> list[int]:
        return sorted(self._by_opcode)

    def forms_named(self, mnemonic: str) -> list[Form]:
        return [self.form(entry) for entry in self.entries.get(mnemonic, ())]

    def forms_of_opcode(self, opcode: int) -> list[Form]:
        return [self.form(entry) for entry in self._by_opcode.get(opcode, ())]

    def forms(self) -> list[Form]:
        return [form for mnemonic in self.entries for form in self.forms_named(mnemonic)]

    def form(self, entry: Entry) -> Form:
        if entry not in self._forms:
            try:
                self._forms[entry] = self._readers[entry.file].form(entry.header, entry.line)
            except SassError as error:
                raise _at(entry.file, entry.number, entry.line, error) from None
        return self._forms[entry]

    def flow_traits(self, form: Form, modifiers: Sequence[str]) -> frozenset[str]:
        """Those on the form's `op` line, and those that any file's `flow` lines give its name."""
        named = self._flow.get(form.mnemonic, ())
        found = (trait for needed, trait in named if all(name in modifiers for name in needed))
        return form.traits.intersection(FLOW_TRAITS).union(found)

    def writer(self) -> Writer:
        """A writer that uses this table's names for enumerations and slots."""
        reader = Reader(self._enums, self._slots, get_target(self.tag).constant_registers)
        enums = {name: reader.enum(name) for name in self._enums}
        return Writer(enums, {name: reader.term(name) for name in self._slots})

    def _add_file(self, file: TableFile) -> None:
        # A file's own names come first, so that no later table can change what they mean.
        enums: dict[str, str] = {}
        slots: dict[str, str] = {}
        self._readers[file.name] = Reader(
            ChainMap(enums, self._enums),
            ChainMap(slots, self._slots),
            get_target(self.tag).constant_registers,
        )
        header: str | None = None
        is_for_us = True
        for number, line, applies in self._lines(file):
            if not line[0].isspace():
                header, is_for_us = (line, applies) if line.startswith("op ") else (None, True)
            if not (applies and is_for_us) or header is line:
                continue
            try:
                if line[0].isspace() and header:
                    entry = Entry(header, line, file.name, number)
                    self.entries[header.split(None, 2)[1]].append(entry)
                    self._by_opcode[read_opcode(line.split(None, 1)[0])].append(entry)
                else:
                    self._declare(line.split(), enums, slots)
            except SassError as error:
                raise _at(file.name, number, line, error) from None
        self._enums |= enums
        self._slots |= slots

    def _lines(self, file: TableFile) -> Iterator[tuple[int, str, bool]]:
        """Each line's number, its text without comment and tag, and whether it applies."""
        for number, whole in enumerate(file.text.split("\n"), 1):
            line = whole.partition("#")[0].rstrip()
            tag = _TAG.search(line[-12:]) if line.endswith("]") else None
            if tag is None:
                if line:
                    yield number, line, True
            elif tag[1] in TABLE_TAGS and (rest := line[: -len(tag[0])].rstrip()):
                yield number, rest, tag[1] == self.tag
            else:
                error = SassError(f"a line ends in [{'] or ['.join(TABLE_TAGS)}], or in no tag")
                raise _at(file.name, number, whole, error)

    def _declare(self, words: Sequence[str], enums: dict[str, str], slots: dict[str, str]) -> None:
        match words:
            case ["format", version]:
                if version != str(FORMAT_VERSION):
                    raise SassError(f"table format {version} is unknown: this is {FORMAT_VERSION}")
            case ["enum", name, *values] if values:
                _define(enums, name, values)
            case ["slot", name, "=", *term] if term:
                _define(slots, name, term)
            case ["flow", trait, *names] if names:
                if trait not in FLOW_TRAITS:
                    raise SassError(f"{trait!r} is none of {', '.join(FLOW_TRAITS)}")
                for mnemonic, *modifiers in (name.split(".") for name in names):
                    self._flow[mnemonic].append((modifiers, trait))
            case ["alias", *_]:
                self.aliases.append(read_alias(" ".join(words)))
            case _:
                raise SassError(
                    "expected format, enum, slot, alias, flow, op, or a form under an op"
                )


def _define(names: dict[str, str], name: str, words: Sequence[str]) -> None:
    if names.setdefault(name, " ".join(words)) != " ".join(words):
        raise SassError(f"{name} is already defined as {names[name]}")


def _at(file: str, number: int, line: str, error: SassError) -> SourceError:
    return SourceError([Diagnostic(file, number, 1, str(error), line)])
