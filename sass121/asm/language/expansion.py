"""Running a source's directives, loops and macros, which leaves each kernel's statements."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from sass121.asm.language.blocks import Block, Field, Fields, group_blocks, own_labels, split_fields
from sass121.asm.language.declarations import REGISTER_FILES, declare_registers
from sass121.asm.language.expressions import DESCRIPTOR, Evaluator, parse
from sass121.asm.language.limits import MAX_EXPANSION, MAX_NESTING
from sass121.asm.language.operands import are_plain, evaluate, located, paste, resolve
from sass121.asm.language.scopes import Macro, Scope, is_reserved
from sass121.asm.language.statements import Kernel, Origin, Span, Statement
from sass121.asm.language.values import Parameter, Value, as_integer, as_number, describe
from sass121.asm.parameters import declare
from sass121.codec import get_codec
from sass121.errors import Diagnostic, InstructionError, SassError, SourceError
from sass121.files import read_text
from sass121.isa.targets import Target
from sass121.syntax.directive import suggest
from sass121.syntax.source import Line, parse_directive, split_lines

_PRELUDE = Path(__file__).with_name("prelude.sass")
_PRELUDE_NAME = "<prelude>"

# The assembler's own directives whose values may be expressions.
_SIZES = ("shared", "local", "registers", "barriers", "max_threads", "required_threads", "cluster")
_DIRECTIVE = re.compile(r"(?:^|[\s:])\.[A-Za-z]")
_PARAMETERS = re.compile(r"\s*\.param\s[^$]*$", re.IGNORECASE)


class _Abort(Exception):
    """A limit was reached."""


class Expansion:
    """`kernels` and `errors` are the results of `run`."""

    def __init__(self, target: Target) -> None:
        self.kernels = [Kernel()]
        self.errors: dict[tuple[Diagnostic, ...], None] = {}  # each once, however often expanded
        self._target = target
        self._origin = Origin(Line("", "", 0, ""))
        self._depth = self._produced = self._local_labels = 0
        self._including: list[Path] = []
        self._read_include = cache(_read_blocks)
        self._directives: dict[str | None, Callable[[Block, Fields], None]] = {
            "const": self._const,
            "macro": self._macro,
            "repeat": self._repeat,
            "for": self._for,
            "scope": lambda block, _: self._run_local(block.body, {}),
            "if": self._if,
            "include": self._include,
            "error": self._error,
            **dict.fromkeys(REGISTER_FILES, self._registers),
        }
        self._scope = self._prelude = _target_scope(target)
        self._run(_prelude())
        self._scope = Scope(self._prelude)

    def run(self, lines: Iterable[Line]) -> None:
        """Raises SourceError at a limit, after which there is no use in looking further."""
        try:
            self._run(group_blocks(lines))
            self._load_descriptors()
        except _Abort:
            raise SourceError(d for error in self.errors for d in error) from None

    def is_needless(self, lines: Sequence[Line]) -> bool:
        """Whether a source uses nothing of the language. This is far quicker than `run`."""
        directives = [split_fields(line.text) for line in lines if _DIRECTIVE.search(line.text)]
        if any(
            fields.keyword in (*self._directives, "end", "else", "elif") for fields in directives
        ):
            return False
        names = {*self._scope.names, *(name.partition(".")[0] for name in self._scope.macros)}
        for fields in directives:
            if fields.keyword == "param":
                names.update(re.findall(r"\w+", fields.rest.text))
        return are_plain((x.text for x in lines if not _PARAMETERS.match(x.text)), names)

    def _run(self, body: Iterable[Block]) -> None:
        outer = self._origin
        for block in body:
            # A prelude macro's instructions are reported at the line that called it.
            is_prelude = block.line.file == _PRELUDE_NAME
            line = outer.line._replace(text=block.line.text) if is_prelude else block.line
            self._origin = Origin(line, outer.call)
            with self._reporting():
                self._run_line(block)
        self._origin = outer

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            self.errors[error.diagnostics] = None
        except SassError as error:
            self._report(str(error), error.offset if isinstance(error, InstructionError) else 0)

    def _report(self, message: str, offset: int = 0) -> None:
        self.errors[tuple(self._origin.error(message, offset))] = None

    def _run_line(self, block: Block) -> None:
        if self._depth:
            self._produce(1)
        fields = self._fields()
        macro = self._scope.macros.get(fields.head.text)
        directive = partial(self._call, macro) if macro else self._directives.get(fields.keyword)
        labels = tuple(self._scope.labels.get(label, label) for label in fields.labels)
        if directive is None:
            self._plain_statement(fields, labels)
            return
        if fields.guard or fields.has_prefix:
            raise InstructionError(f"{fields.head.text} takes no guard or prefix", fields.start)
        if labels:
            self.kernels[-1].add(Statement(self._origin, labels))
        directive(block, fields)

    def _fields(self) -> Fields:
        """Of the present line, after pasting."""
        line = self._origin.line
        if "${" in line.text:
            line = line._replace(text=paste(line.text, self._scope.names))
            self._origin = self._origin._replace(line=line)
        return split_fields(line.text)

    def _plain_statement(self, fields: Fields, labels: tuple[str, ...]) -> None:
        text, keyword, names = self._line.text, fields.keyword, self._scope.names
        is_instruction = keyword is None and bool(text[fields.start :].strip())
        if is_instruction and not fields.head.text.isupper():
            self._refuse_misspelt_macro(fields.head)
        if is_instruction or keyword in _SIZES:
            spans = resolve(text, fields, names)
        else:
            spans = (Span(fields.start, (text[fields.start :],)),)
        if keyword == "kernel":
            self.kernels.append(Kernel())
            self._scope = self._scope.for_next_kernel()
        is_rewritten = len(spans) > 1 or labels != fields.labels
        statement = Statement(
            self._origin, labels, spans, is_instruction, fields.has_prefix, is_rewritten, names
        )
        if keyword in _SIZES and statement.parts:
            raise InstructionError(f".{keyword} takes numbers", fields.rest.offset)
        self.kernels[-1].add(statement)
        if keyword == "param":
            self._name_parameters(text)

    def _refuse_misspelt_macro(self, head: Field) -> None:
        if head.text.partition(".")[0].upper() in get_codec(self._target.name).table.entries:
            return
        if hint := suggest(head.text, self._scope.macros):
            raise InstructionError(f"unknown macro or mnemonic {head.text}{hint}", head.offset)

    def _name_parameters(self, text: str) -> None:
        parameters = self.kernels[-1].parameters
        for declared in declare(parse_directive(text), parameters):
            parameters.append(declared)
            if not is_reserved(declared.name):
                offset = self._target.parameters_offset + declared.offset
                self._scope.define(declared.name, Parameter(offset, declared.size), self._line)

    def _const(self, _: Block, fields: Fields) -> None:
        with located(fields.rest):
            name, _ = parse(fields.rest.text, "constant")
        start = fields.rest.text.index("=") + 1
        value = self._value(Field(fields.rest.offset + start, fields.rest.text[start:]))
        with located(fields.rest):
            self._scope.define(name, value, self._line)

    def _registers(self, _: Block, fields: Fields) -> None:
        self._produce(declare_registers(fields, self._scope, self._line))

    def _macro(self, block: Block, fields: Fields) -> None:
        with located(fields.rest):
            name, *parameters = map(str, parse(fields.rest.text, "signature"))
            if len(set(parameters)) < len(parameters):
                raise SassError(f"the macro {name} names a parameter twice")
            self._scope.define_macro(name, Macro(tuple(parameters), block))

    def _call(self, macro: Macro, _: Block, fields: Fields) -> None:
        operands, names = list(fields.operands()), macro.parameters
        if len(operands) != len(names):
            raise InstructionError(
                f"{fields.head.text} takes {len(names)} argument{'s' * (len(names) != 1)} "
                f"({', '.join(names)}), not {len(operands)}",
                fields.head.offset,
            )
        arguments = {n: self._value(operand) for n, operand in zip(names, operands, strict=True)}
        if self._origin.call is None:
            note = self._line.error("in the macro called here", fields.head.offset, "note")
            self._origin = self._origin._replace(call=note)
        self._run_local(macro.block.body, arguments)

    def _repeat(self, block: Block, fields: Fields) -> None:
        with located(fields.rest):
            count = as_integer(Evaluator(self._scope.names).value_of(fields.rest.text))
            if count < 0:
                raise SassError(f"cannot repeat {count} times")
        for left in reversed(range(count)):
            before = self._produced
            self._run_local(block.body, {})
            self._foresee(left * (self._produced - before))  # every turn is the same

    def _for(self, block: Block, fields: Fields) -> None:
        values: list[Value] = []
        with located(fields.rest):
            name, *nodes = parse(fields.rest.text, "loop")
            for value in map(Evaluator(self._scope.names).evaluate, nodes):
                values += value if isinstance(value, list | range) else [value]
                self._foresee(len(values) * (len(block.body) + 1))
        for value in values:
            self._run_local(block.body, {name: value})

    def _if(self, block: Block, fields: Fields) -> None:
        while fields.keyword != "else" and not self._is_true(fields.rest):
            if not block.otherwise:
                return
            (block,) = block.otherwise
            self._origin = self._origin._replace(line=block.line)
            fields = self._fields()
        with self._deeper():
            self._run(block.body)

    def _is_true(self, condition: Field) -> bool:
        with located(condition):
            return bool(as_number(Evaluator(self._scope.names).value_of(condition.text)))

    def _include(self, _: Block, fields: Fields) -> None:
        name = self._value(fields.rest)
        with located(fields.rest):
            if not isinstance(name, str):
                raise SassError(".include takes a file's name in double quotes")
            path = Path(self._line.file).parent / name
            body = self._read_include(path)
            if path.resolve() in self._including:
                raise SassError(f"{name} includes itself")
        with self._deeper():
            if self._scope.has_local_labels:
                self._localise_labels(body)
            self._including.append(path.resolve())
            self._run(body)
            self._including.pop()

    def _error(self, _: Block, fields: Fields) -> None:
        raise SassError(describe(self._value(fields.rest)))

    def _run_local(self, body: Sequence[Block], names: Mapping[str, Value]) -> None:
        """Run a body in a scope of its own."""
        outer, kernel = self._scope, self.kernels[-1]
        start = len(kernel.instructions)
        scope = self._scope = Scope(outer, has_local_labels=True)
        try:
            with self._deeper():
                self._produce(1)
                for name, value in names.items():
                    scope.define(name, value, self._line)
                self._localise_labels(body)
                self._run(body)
        finally:
            self._scope = outer
        kernel.scopes |= dict.fromkeys(scope.variables, range(start, len(kernel.instructions)))

    def _localise_labels(self, body: Sequence[Block]) -> None:
        for label in sorted(own_labels(body)):
            self._local_labels += 1
            self._scope.define_label(label, f"{label}${self._local_labels}")

    def _load_descriptors(self) -> None:
        """Start each kernel that uses `global[...]` with the load of the descriptor."""
        for kernel in list(self.kernels):
            if user := kernel.first_user(DESCRIPTOR):
                self.kernels.append(Kernel())
                self._scope, self._origin = self._prelude, user.origin
                self._run_local(
                    self._prelude.macros["load_descriptor"].block.body, {"pair": DESCRIPTOR.whole}
                )
                kernel.prepend(*self.kernels.pop().instructions)

    @property
    def _line(self) -> Line:
        return self._origin.line

    def _value(self, field: Field) -> Value:
        return evaluate(field, self._scope.names)

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        if self._depth == MAX_NESTING:
            self._report(f"macros, blocks and includes nest deeper than the limit of {MAX_NESTING}")
            raise _Abort
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def _produce(self, count: int) -> None:
        self._foresee(count)
        self._produced += count

    def _foresee(self, count: int) -> None:
        if self._produced + count > MAX_EXPANSION:
            self._report(f"the source expands to more than the limit of {MAX_EXPANSION} lines")
            raise _Abort


def _target_scope(target: Target) -> Scope:
    scope = Scope()
    scope.names.update(
        sm=target.number,
        arch=target.name,
        block_size_offset=target.bank0["block_size"].offset,
        grid_size_offset=target.bank0["grid_size"].offset,
        descriptor_offset=target.bank0["global_descriptor"].offset,
        stack_pointer_offset=target.bank0["stack_pointer"].offset,
        target_has_ldcu=int("ldcu" in target.features),
        target_has_reconvergent=int("reconvergent" in target.features),
    )
    return scope


@cache
def _prelude() -> list[Block]:
    return group_blocks(split_lines(read_text(_PRELUDE), _PRELUDE_NAME))


def _read_blocks(path: Path) -> list[Block]:
    if not os.path.isfile(path):  # a pipe or a device might never end
        raise SassError(f"cannot include {path}: there is no such file")
    return group_blocks(split_lines(read_text(path), str(path)))
