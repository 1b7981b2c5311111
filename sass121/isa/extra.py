"""A user's table files and target records, read and linted."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sass121.errors import Diagnostic, SassError, SourceError
from sass121.files import read_text
from sass121.isa.lint import lint_entries, located
from sass121.isa.model import UNCONFIRMED
from sass121.isa.table import Table, TableFile, files_in, shipped_files
from sass121.isa.targets import RECORDS_FILE, TABLE_TAGS, Target, read_targets


class Extra(NamedTuple):
    files: list[TableFile]
    targets: list[Target]
    warnings: list[Diagnostic]


def read_extra(paths: Sequence[str | Path], earlier: Sequence[TableFile]) -> Extra:
    extra = Extra([], [], [])
    for path in paths:
        if path == "-" or not Path(path).is_dir():
            extra.files.append(TableFile.read(path))
            continue
        if not (found := files_in(Path(path))):
            raise SassError(f"the folder {path} holds no .isa file")
        extra.files.extend(found)
        if (records := Path(path, RECORDS_FILE)).exists():
            extra.targets.extend(read_targets(read_text(records), str(records)))
    names, others = {file.name for file in extra.files}, [*earlier, *shipped_files()]
    for tag in dict.fromkeys([*TABLE_TAGS, *sorted(t for f in extra.files for t in f.tags())]):
        table = Table(tag, [*extra.files, *others])
        if problems := lint_entries(table, extra.files):
            raise SourceError(problems)
        for mnemonic, entries in table.entries.items():
            for entry in entries:
                if entry.file in names and UNCONFIRMED in table.form(entry).traits:
                    message = f"nvdisasm does not confirm this form of {mnemonic}"
                    warning = located(entry, message)._replace(source_line="", severity="warning")
                    extra.warnings.extend([warning] * (warning not in extra.warnings))
    return extra
