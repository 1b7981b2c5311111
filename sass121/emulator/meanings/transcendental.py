"""MUFU, by its fitted model."""

from sass121.emulator.operation import ARITHMETIC, Operation, unmodelled
from sass121.fp.formats import HALF, SINGLE
from sass121.fp.mufu import FORMS, mufu


@ARITHMETIC.of("MUFU")
def special_function(op: Operation) -> None:
    form = ".".join(op.instruction.modifiers)
    if form not in FORMS:
        raise unmodelled(f"MUFU.{form}")
    op.ignore(*op.instruction.modifiers)
    op.write(mufu(form, op.real(HALF if form.endswith("16") else SINGLE)))
    op.fitted_unit = "MUFU"
