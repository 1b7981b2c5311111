"""The names and macros in force at one place in a source."""

import re
from collections import ChainMap
from typing import NamedTuple, TypeVar

from sass121.asm.language.blocks import Block
from sass121.asm.language.values import Text, Value, Variable
from sass121.errors import SassError
from sass121.syntax.source import Line

_Item = TypeVar("_Item")

_MOST_LAYERS = 4
_RESERVED = re.compile(r"U?R(\d+|Z)|U?P(\d+|T|R)|S?B\d+|SRZ|SR_\w+|INF|[QS]NAN|global|desc")


class Macro(NamedTuple):
    parameters: tuple[str, ...]
    block: Block


class Scope:
    """An inner scope sees the outer ones, and may hide their names."""

    def __init__(self, outer: "Scope | None" = None, has_local_labels: bool = False) -> None:
        self.outer = outer
        self.names: ChainMap[str, Value] = _inside(outer.names) if outer else ChainMap()
        self.macros: ChainMap[str, Macro] = _inside(outer.macros) if outer else ChainMap()
        self.has_local_labels = has_local_labels
        self.labels: dict[str, str] = {}  # the unique name of each local one
        self.is_kernel = False
        self.variables: list[Variable] = []
        self._places: dict[str, Line | None] = {}
        self._macro_places: dict[str, Line] = {}

    def define(self, name: str, value: Value, line: Line | None = None) -> None:
        if is_reserved(name):
            raise SassError(f"{name} is part of the instruction syntax, and cannot be a name")
        # A file that is included twice defines the same again.
        if name in self._places and (self._places[name], self.names[name]) != (line, value):
            raise SassError(f"{name} is already defined{_at(self._places[name])}")
        self.names[name], self._places[name] = value, line

    def define_label(self, name: str, unique: str) -> None:
        self.define(name, Text((f"`({unique})",)))
        self.labels[name] = unique

    def define_macro(self, name: str, macro: Macro) -> None:
        earlier = self._macro_places.setdefault(name, macro.block.line)
        if earlier != macro.block.line:
            raise SassError(f"the macro {name} is already defined{_at(earlier)}")
        self.macros[name] = macro

    def for_next_kernel(self) -> "Scope":
        """No line marks a kernel's end, so macros and constants after it must serve the next.

        Those that hid an outer name were meant for the earlier kernel alone.
        """
        scope = Scope(self.outer if self.is_kernel else self, self.has_local_labels)
        scope.is_kernel, scope.labels = True, self.labels
        if self.is_kernel:
            for name, value in self.names.maps[0].items():
                if isinstance(value, int | float | str) and name not in scope.names:
                    scope.names[name] = value
            scope.macros.update({n: m for n, m in self.macros.items() if n not in scope.macros})
        return scope


def is_reserved(name: str) -> bool:
    return _RESERVED.fullmatch(name) is not None


def _inside(outer: ChainMap[str, _Item]) -> ChainMap[str, _Item]:
    """Kept short, so that a look-up costs no more deep in a recursion."""
    layers = [layer for layer in outer.maps if layer]
    if len(layers) > _MOST_LAYERS:
        layers[:2] = [{**layers[1], **layers[0]}]
    return ChainMap({}, *layers)


def _at(line: Line | None) -> str:
    return f" at {line.file}:{line.number}" if line else ""
