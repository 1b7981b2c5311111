"""The errors and warnings of one run."""

from sass121.errors import Diagnostic, InstructionError, SassError, SourceError
from sass121.syntax.source import Line

MAX_ERRORS = 1000


class Report:
    def __init__(self) -> None:
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []

    def add(self, diagnostic: Diagnostic) -> None:
        if diagnostic.severity != "error":
            self.warnings.append(diagnostic)
        elif len(self.errors) < MAX_ERRORS:
            self.errors.append(diagnostic)
        else:
            last = diagnostic._replace(message=f"stopping at the limit of {MAX_ERRORS} errors")
            raise SourceError([*_in_order(self.errors), last])

    def error(self, line: Line, message: str, offset: int = 0) -> None:
        self.add(line.error(message, offset))

    def warning(self, line: Line, message: str, offset: int = 0) -> None:
        self.add(line.error(message, offset, "warning"))

    def refusal(self, line: Line, error: SassError, start: int = 0) -> None:
        """`start` is where in the line the text begins that the error's offset counts into."""
        if isinstance(error, SourceError):
            raise error
        offset = error.offset if isinstance(error, InstructionError) else 0
        self.error(line, str(error), start + offset)

    def last_refusal(self, line: Line, error: SassError) -> SourceError:
        """All the errors so far, for one after which nothing more can be done."""
        self.refusal(line, error)
        return SourceError(_in_order(self.errors))

    def raise_errors(self) -> None:
        if self.errors:
            raise SourceError(_in_order(self.errors))


def _in_order(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    return sorted(dict.fromkeys(diagnostics), key=lambda d: (d.file, d.line, d.column))
