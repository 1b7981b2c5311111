"""The kernel language to plain assembly."""

from sass121.asm.language.expansion import Expansion
from sass121.asm.language.statements import Kernel, Numbers
from sass121.asm.language.uses import Trial
from sass121.errors import Diagnostic, SourceError
from sass121.isa.targets import Target
from sass121.syntax.source import Line

_LONG_SOURCE = 1000  # a shorter one takes the full path, for its advice on misspelt macros

_Errors = dict[tuple[Diagnostic, ...], None]


def expand(lines: list[Line], target: Target) -> list[Line]:
    """Plain statements at their source's positions. A line that is plain already stays as it is."""
    expansion = Expansion(target)
    if len(lines) > _LONG_SOURCE and expansion.is_needless(lines):
        return lines
    expansion.run(lines)
    kernels, errors = expansion.kernels, expansion.errors
    is_plain = not errors and not any(s.is_rewritten for k in kernels for s in k.instructions)
    numbers = [{} if is_plain else _number_registers(k, target, errors) for k in kernels]
    if errors:
        raise SourceError(d for error in sorted(errors, key=_position) for d in error)
    return [
        statement.line(own)
        for kernel, own in zip(kernels, numbers, strict=True)
        for statement in kernel.statements
    ]


def _number_registers(kernel: Kernel, target: Target, errors: _Errors) -> Numbers:
    """After any error this only looks for more, as the assembler will not get to see them."""
    if not kernel.instructions:
        return {}
    has_names = any(statement.parts for statement in kernel.instructions)
    try:
        trial = Trial(kernel, target)
        uses = list(trial.uses()) if has_names else []
        errors |= dict.fromkeys(map(tuple, trial.refusals))
        if errors or not has_names:
            return {}
        from sass121.asm.language.allocation import allocate

        return allocate(kernel, trial.draft, uses, target)
    except SourceError as error:
        errors[error.diagnostics] = None
        return {}


def _position(error: tuple[Diagnostic, ...]) -> tuple[str, int, int]:
    return error[0].file, error[0].line, error[0].column
