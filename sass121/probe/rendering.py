"""Forms as table files: a user's few entries, or both targets' families with their tags."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sass121.isa.model import Form
from sass121.isa.table import FORMAT_VERSION, Table, vocabulary
from sass121.isa.writer import enum_line, op_blocks

UNSORTED_FAMILY = "other"

_BANNER = f"# Written by `sass121 probe tables` from nvdisasm's answers.\nformat {FORMAT_VERSION}\n"


def render_entries(forms: Sequence[Form], tag: str) -> str:
    """A file for `--isa`."""
    writer = Table(tag, [vocabulary()]).writer()
    entries = [(f"{header}  [{tag}]", line) for header, line in writer.entries(forms)]
    enums = [enum_line(*enum) for enum in writer.new_enums.items()]
    return "\n".join([f"format {FORMAT_VERSION}", *enums, *op_blocks(entries)]) + "\n"


def render_tables(
    forms: Mapping[str, Sequence[Form]], families: Mapping[str, str]
) -> dict[str, str]:
    """Text by file name, for forms by target and the family of each mnemonic."""
    enums: dict[str, Sequence[str | None]] = {}
    files: dict[str, list[str]] = defaultdict(list)
    writers = {tag: Table(tag, [vocabulary()]).writer() for tag in forms}
    for mnemonic in sorted({form.mnemonic for target in forms.values() for form in target}):
        family = files[f"{families.get(mnemonic, UNSORTED_FAMILY)}.isa"]
        family.append("")
        tags: dict[tuple[int, str, str], list[str]] = defaultdict(list)
        for tag, writer in writers.items():
            own = [form for form in forms[tag] if form.mnemonic == mnemonic]
            writer.learn(enums)
            for form, entry in zip(own, writer.entries(own), strict=True):
                tags[form.opcode, *entry].append(tag)
            family += [
                enum_line(*enum) for enum in writer.new_enums.items() if enum[0] not in enums
            ]
            enums |= writer.new_enums
        blocks: dict[str, list[str]] = defaultdict(list)
        for (_, header, line), targets in sorted(tags.items()):
            blocks[header].append(line if len(targets) == len(forms) else f"{line}  [{targets[0]}]")
        family += ["\n".join([header, *lines]) for header, lines in blocks.items()]
    return {name: _BANNER + "\n".join(lines) + "\n" for name, lines in files.items()}
