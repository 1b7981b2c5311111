"""The directives that name registers."""

from sass121.asm.language.blocks import Field, Fields
from sass121.asm.language.expressions import Evaluator, parse
from sass121.asm.language.operands import located
from sass121.asm.language.scopes import Scope
from sass121.asm.language.values import Variable, as_integer
from sass121.codec.instruction import RegisterFile
from sass121.errors import InstructionError, SassError
from sass121.syntax.source import Line

REGISTER_FILES: dict[str | None, RegisterFile] = {
    "reg": "R",
    "ureg": "UR",
    "pred": "P",
    "upred": "UP",
    "breg": "B",
}
MAX_ARRAY_LENGTH = 1024

_MOST_WORDS = {"R": 128, "UR": 8}  # the largest operands: a warp group's accumulator, a descriptor
_WORDS = {str(32 * words): words for words in range(1, _MOST_WORDS["R"] + 1)}


def declare_registers(fields: Fields, scope: Scope, line: Line) -> int:
    """Define a line's names, and say how many variables that made."""
    file = REGISTER_FILES[fields.keyword]
    width = _width(fields.head, file)
    with located(fields.rest):
        declarations = [node.children for node in parse(fields.rest.text, "declarations")]
    before = len(scope.variables)
    for name, size in declarations:
        with located(Field(fields.rest.offset + name.start_pos, name)):
            if size is None:
                variables = [Variable(str(name), file, width)]
                scope.define(name, variables[0].whole, line)
            else:
                length = _length(as_integer(Evaluator(scope.names).evaluate(size)))
                variables = [Variable(f"{name}[{n}]", file, width) for n in range(length)]
                scope.define(name, [variable.whole for variable in variables], line)
        scope.variables += variables
    return len(scope.variables) - before


def _width(head: Field, file: RegisterFile) -> int:
    keyword, dot, bits = head.text[1:].partition(".")
    most, words = _MOST_WORDS.get(file, 0), _WORDS.get(bits, 0) if dot else 1
    if dot and not 1 <= words <= most:
        allowed = f"a multiple of 32 up to {32 * most}" if most else "no width"
        raise InstructionError(f".{keyword} takes {allowed}, not .{bits}", head.offset)
    return words


def _length(length: int) -> int:
    if not 1 <= length <= MAX_ARRAY_LENGTH:
        raise SassError(f"an array's length {length} is outside 1 to {MAX_ARRAY_LENGTH}")
    return length
