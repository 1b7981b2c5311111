"""The names and macros in force at the line that is being expanded."""

import re
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from sass121.asm.language.values import Label, LocalLabels, Value, Variable
from sass121.errors import SassError
from sass121.syntax.blocks import Body
from sass121.syntax.source import Line

_Item = TypeVar("_Item")

_RESERVED = re.compile(r"U?R(\d+|Z)|U?P(\d+|T|R)|S?B\d+|SRZ|SR_\w+|INF|[QS]NAN|global|desc")


class Macro(NamedTuple):
    parameters: tuple[str, ...]
    body: Body


class _Definitions(Generic[_Item]):
    """What one frame has put into a table, so that it can be taken out again."""

    __slots__ = ("hidden", "places", "table")

    def __init__(self, table: dict[str, _Item]) -> None:
        self.table = table
        self.hidden: dict[str, _Item | None] = {}
        self.places: dict[str, Line | None] = {}

    def add(self, name: str, item: _Item, line: Line | None) -> None:
        self.hidden.setdefault(name, self.table.get(name))
        self.table[name], self.places[name] = item, line

    def remove(self, name: str) -> None:
        if (hidden := self.hidden.pop(name)) is None:
            del self.table[name]
        else:
            self.table[name] = hidden

    def remove_all(self) -> None:
        for name in list(self.hidden):
            self.remove(name)

    def keep_new(self, kinds: tuple[type, ...]) -> None:
        """Keep only the items of these kinds that hide nothing, and let them be defined anew."""
        for name in self.places:
            if self.hidden[name] is not None or not isinstance(self.table[name], kinds):
                self.remove(name)
        self.places = {}


@dataclass(slots=True)
class _Frame:
    """A file, a kernel, or one expansion of a macro, loop or scope."""

    names: _Definitions[Value]
    outer_labels: LocalLabels | None
    is_kernel: bool = False
    macros: _Definitions[Macro] | None = None
    variables: list[Variable] = field(default_factory=list)


class Scope:
    """An inner frame sees the outer ones, and may hide their names.

    One table holds all that is visible, so a look-up costs the same at any depth.
    """

    def __init__(self, outer: "Scope | None" = None) -> None:
        self.names: dict[str, Value] = dict(outer.names) if outer else {}
        self.macros: dict[str, Macro] = dict(outer.macros) if outer else {}
        self.labels: LocalLabels | None = None
        self.local_depth = 0
        self._frames = [_Frame(_Definitions(self.names), None)]

    def enter(self) -> None:
        self._frames.append(_Frame(_Definitions(self.names), self.labels))
        self.local_depth += 1

    def leave(self) -> list[Variable]:
        """End the innermost local frame, and give the named registers that it declared."""
        while True:
            frame = self._frames.pop()
            frame.names.remove_all()
            if frame.macros:
                frame.macros.remove_all()
            if not frame.is_kernel:
                self.labels = frame.outer_labels
                self.local_depth -= 1
                return frame.variables

    def start_kernel(self) -> None:
        """No line marks a kernel's end, so macros and constants after it must serve the next.

        Those that hid an outer name were meant for the earlier kernel alone.
        """
        frame = self._frames[-1]
        if not frame.is_kernel:
            self._frames.append(_Frame(_Definitions(self.names), frame.outer_labels, True))
            return
        frame.names.keep_new((int, float, str))
        if frame.macros:
            frame.macros.keep_new((Macro,))

    def define(self, name: str, value: Value, line: Line | None = None) -> None:
        if is_reserved(name):
            raise SassError(f"{name} is part of the instruction syntax, and cannot be a name")
        own = self._frames[-1].names
        # A file that is included twice defines the same again.
        if name in own.places and (own.places[name], self.names[name]) != (line, value):
            raise SassError(f"{name} is already defined{_at(own.places[name])}")
        own.add(name, value, line)

    def declare(self, variables: list[Variable]) -> None:
        self._frames[-1].variables += variables

    def define_label(self, name: str, unique: str) -> None:
        self.define(name, Label(unique))
        if self.labels is None or self.labels is self._frames[-1].outer_labels:
            self.labels = LocalLabels(self.labels)
        self.labels.unique[name] = unique

    def own_label(self, name: str) -> str:
        """The unique name of a label that the present line defines."""
        if self.labels is None or self.labels is self._frames[-1].outer_labels:
            return name
        return self.labels.unique.get(name, name)

    def define_macro(self, name: str, macro: Macro, line: Line) -> None:
        frame = self._frames[-1]
        frame.macros = frame.macros or _Definitions(self.macros)
        if (earlier := frame.macros.places.get(name, line)) != line:
            raise SassError(f"the macro {name} is already defined{_at(earlier)}")
        frame.macros.add(name, macro, line)


def is_reserved(name: str) -> bool:
    return _RESERVED.fullmatch(name) is not None


def _at(line: Line | None) -> str:
    return f" at {line.file}:{line.number}" if line else ""
