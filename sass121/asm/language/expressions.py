"""The value of an expression. Whatever is not a number or a known name stays operand text."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import lark

from sass121.asm.language import arithmetic
from sass121.asm.language.limits import MAX_EXPRESSION_DEPTH
from sass121.asm.language.values import (
    REGISTER_BYTES,
    Hex,
    NegativeZero,
    Parameter,
    Part,
    Piece,
    Text,
    Value,
    Variable,
    as_integer,
    as_number,
    describe,
    join,
    pieces_of,
)
from sass121.errors import InstructionError, SassError
from sass121.syntax.grammar import load_parser

Node = lark.Tree[Any]

# `global[pair]` is `desc[DESCRIPTOR][pair.64]`.
DESCRIPTOR = Variable("the global memory descriptor", "UR", 2)


class MalformedError(InstructionError):
    """Text that the grammar does not allow."""


@cache
def _parser() -> lark.Lark:
    return load_parser("kernel.lark", ("constant", "declarations", "signature", "loop", "operand"))


@lru_cache(maxsize=1 << 14)
def parse(text: str, rule: str) -> list[Any]:
    """The parts of one of the grammar's rules."""
    try:
        return _parser().parse(text, start=rule).children
    except lark.UnexpectedInput as error:
        if isinstance(error, lark.UnexpectedToken) and error.token.type == "$END":
            raise MalformedError("something is missing here", len(text.rstrip())) from None
        offset = error.pos_in_stream or 0
        raise MalformedError(f"unexpected {text[offset]!r}", offset) from None


class Evaluator:
    """Has a method for each of the grammar's kinds of expression."""

    def __init__(self, names: Mapping[str, Value]) -> None:
        self._names = names
        self._depth = 0

    def value_of(self, text: str) -> Value:
        if text in self._names:  # a local label need not be spelled like a name
            return self._names[text]
        return self.evaluate(*parse(text, "operand"))

    def evaluate(self, node: Node) -> Value:
        if self._depth >= MAX_EXPRESSION_DEPTH:
            raise SassError(f"an expression nests deeper than the limit of {MAX_EXPRESSION_DEPTH}")
        self._depth += 1
        try:
            value: Value = getattr(self, f"_{node.data}")(*node.children)
        finally:
            self._depth -= 1
        return value

    def _number(self, text: str) -> Value:
        return arithmetic.parse_number(str(text))

    def _string(self, text: str) -> Value:
        return text[1:-1]

    def _name(self, name: str) -> Value:
        return self._names.get(name, Text((str(name),)))

    def _label(self, text: str) -> Value:
        value = self._name(text[2:-1])
        if not isinstance(value, Text):
            return Text((str(text),))
        return value if describe(value).startswith("`") else join("`(", *value.pieces, ")")

    def _call(self, name: str, *arguments: Node) -> Value:
        values = [self.evaluate(argument) for argument in arguments]
        if name.upper() in ("QNAN", "SNAN") and len(values) == 1:
            return join(f"{name}({as_integer(values[0]):#x})")
        return arithmetic.apply_function(name, list(map(as_number, values)))

    def _choice(self, condition: Node, if_true: Node, if_false: Node) -> Value:
        return self.evaluate(if_true if as_number(self.evaluate(condition)) else if_false)

    def _logical(self, left: Node, symbol: str, right: Node) -> Value:
        first = bool(as_number(self.evaluate(left)))
        decided = first == (symbol == "||")
        return int(first if decided else bool(as_number(self.evaluate(right))))

    def _binary(self, left_node: Node, symbol: str, right_node: Node) -> Value:
        left, right = self.evaluate(left_node), self.evaluate(right_node)
        if symbol in ("==", "!=") and not (_is_number(left) or _is_number(right)):
            for node, other in ((left_node, right), (right_node, left)):
                if isinstance(other, str) and node.data == "name":
                    self._require_defined(*node.children)
            return int((pieces_of(left) == pieces_of(right)) == (symbol == "=="))
        if symbol == "+" and not (_is_number(left) and _is_number(right)):
            return _add_to_address(left, right)
        if symbol == "-" and not _is_number(left):
            return _add_to_address(left, -as_integer(right))
        return arithmetic.apply_binary(symbol, as_number(left), as_number(right))

    def _unary(self, symbol: str, node: Node) -> Value:
        if (symbol, node.children) == ("-", ["0"]):
            return NegativeZero()
        value = self.evaluate(node)
        if isinstance(value, int | float):
            return arithmetic.apply_unary(symbol, value)
        pieces = pieces_of(value)
        if pieces[0] == symbol:  # a macro negates an argument that was negated already
            return value if symbol == "+" else join(*pieces[1:])
        return join(str(symbol), *pieces)

    def _absolute(self, node: Node) -> Value:
        value = self.evaluate(node)
        if isinstance(value, int | float):
            return abs(value)
        return join("|", *(piece for piece in pieces_of(value) if piece not in ("-", "|")), "|")

    def _address(self, node: Node) -> Value:
        return join(*_bracketed(self.evaluate(node)))

    def _suffix(self, node: Node, suffix: str) -> Value:
        value = self.evaluate(node)
        if suffix in (".lo", ".hi") and isinstance(value, Part | Parameter):
            words = _words(value)
            if words % 2:
                raise SassError(f"{describe(value)} has no halves: it is {32 * words} bits wide")
            return _slice(value, words // 2 * (suffix == ".hi"), words // 2)
        if _is_number(value):
            raise SassError(f"the number {value} takes no suffix {suffix}")
        return join(*pieces_of(value), str(suffix))

    def _index(self, node: Node, subscript: Node) -> Value:
        index = self.evaluate(subscript)
        if _is_name(node, "global"):
            return self._global(index)
        if node.data == "index" and _is_name(node.children[0], "c") and not self._is_list("c"):
            # A constant bank, even where a parameter or a register is called c.
            return join("c", *_bracketed(self.evaluate(node.children[1])), *_bracketed(index))
        value = self.evaluate(node)
        if isinstance(value, Part | Parameter):
            return _slice(value, _position(index, _words(value)), 1)
        if isinstance(value, list | range):
            return value[_position(index, len(value))]
        return join(*pieces_of(value), *_bracketed(index))

    def _global(self, address: Value) -> Value:
        if _is_number(address):
            raise SassError("a global address needs a register pair")
        base, *rest = pieces_of(address)
        width = () if rest[:1] == [".64"] else (".64",)
        return join("desc[", DESCRIPTOR.whole, "][", base, *width, *rest, "]")

    def _require_defined(self, name: Any) -> None:
        if name not in self._names:
            raise SassError(f"{name} is not a defined constant")

    def _is_list(self, name: str) -> bool:
        return isinstance(self._names.get(name), list)


def _is_name(node: Any, name: str) -> bool:
    return bool(node.data == "name" and node.children[0] == name)


def _is_number(value: Value) -> bool:
    return isinstance(value, int | float)


def _add_to_address(*terms: Value) -> Text:
    pieces: list[Piece] = []
    offset = 0
    for term in terms:
        if _is_number(term):
            offset += as_integer(term)
            continue
        text = term if isinstance(term, Text) else Text(pieces_of(term))
        pieces += ["+", *text.pieces]
        offset += text.offset
    return join(*pieces[1:])._replace(offset=offset)


def _bracketed(value: Value) -> tuple[Piece, ...]:
    return ("[", *pieces_of(Hex(as_integer(value)) if _is_number(value) else value), "]")


def _words(value: Part | Parameter) -> int:
    return value.width if isinstance(value, Part) else -(-value.size // REGISTER_BYTES)


def _slice(value: Part | Parameter, start: int, words: int) -> Value:
    if isinstance(value, Part):
        return Part(value.variable, value.start + start, words)
    return Parameter(value.offset + start * REGISTER_BYTES, words * REGISTER_BYTES)


def _position(index: Value, count: int) -> int:
    position = as_integer(index)
    if not 0 <= position < count:
        raise SassError(f"index {position} is outside 0 to {count - 1}")
    return position
