from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from sass121.asm import assemble
from sass121.errors import SourceError

HEADS = (
    ".const k = |.reg |.reg.64 |.pred |.ureg |.macro m |m |.for k in |.repeat |.if |.elif |.else"
    "|.end|.scope|.include |.error |.kernel |.param u32 |.shared |.registers |top: |@p |@x BRA "
    "|MOV x, |FADD x, x, |LDG.E x, |element pair, |diverge |CALL.REL |.raw "
)
TOKENS = (
    'x p pair xs k n top global c R1 RZ 0 3 0x10 1.5 1e999 0x1p9999 "a" `(top) ( ) [ ] , + - * / % '
    "<< | ~ ! == ? : .lo .64 ${ } range( min( f32_bits( QNAN( ; \x00 é"
)
HEADER = ".param u32 n\n.reg x, xs[2]\n.reg.64 pair\n.pred p\nMOV x, 1\n"

lines = st.builds(
    lambda head, tokens: head + "".join(tokens),
    st.sampled_from(HEADS.split("|")),
    st.lists(st.sampled_from(TOKENS.split(" ")), max_size=5),
)


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.lists(lines, max_size=3), st.booleans())
def test_any_source_assembles_or_gets_diagnostics(lines, closed):
    with suppress(SourceError):
        cubin = assemble(HEADER + "\n".join([*lines, ".end" * closed, "EXIT"]))
        assert cubin.startswith(b"\x7fELF")
