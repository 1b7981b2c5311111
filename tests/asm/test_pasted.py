from functools import cache

import pytest

from sass121 import SassError, assemble, decode
from sass121.asm import build
from sass121.cubin import read_cubin
from sass121.syntax.pasted import read_paste
from sass121.syntax.source import split_lines
from tests.asm import samples
from tests.asm.samples import NOP, replace_once


@cache
def dump(program, arch):
    return samples.run_on(
        program, samples.calls(arch), "-sass" if program == "cuobjdump" else "-hex"
    )


def functions(text, **options):
    return {function.name: function for function in build(text, fragment=True, **options).functions}


def original(name, arch="sm_121"):
    return read_cubin(samples.calls(arch)).kernel(name)


@pytest.mark.parametrize(("program", "arch"), [("cuobjdump", "sm_121"), ("nvdisasm", "sm_90")])
def test_a_whole_dump_gives_the_same_words(program, arch):
    found = functions(dump(program, arch))
    assert {name: f.code for name, f in found.items()} == {
        kernel.name: kernel.code for kernel in read_cubin(samples.calls(arch)).kernels
    }
    paste = read_paste(split_lines(dump(program, arch), "dump"), None)
    assert paste.arch == arch
    words = [e.word for f in paste.functions if f.name == "calls" for e in f.entries if e.word]
    assert words == original("calls", arch).words


def test_an_edited_text_wins_and_keeps_its_control_bits():
    edited = replace_once(dump("cuobjdump", "sm_121"), "SHFL.BFLY", "SHFL.DOWN")
    pairs = zip(original("exchange").words, functions(edited)["exchange"].words, strict=True)
    ((old, new),) = [(decode(old), decode(new)) for old, new in pairs if old != new]
    assert new.text == old.text.replace("BFLY", "DOWN") and new.control == old.control


def test_an_error_points_into_the_pasted_line():
    edited = replace_once(dump("cuobjdump", "sm_121"), r"S2R R\d+", "S2R R300")
    with pytest.raises(SassError) as refusal:
        functions(edited)
    (found,) = refusal.value.diagnostics
    assert found.source_line[found.column - 1 :].startswith("R300")


def calling_part():
    """Lines of `calls` with a direct call and its return address, but no indirect call."""
    lines = dump("cuobjdump", "sm_121").partition("Function : calls")[2].split("\n")[2:]
    lines = lines[: 2 * len(original("calls").words)]
    indirect = next(n for n, line in enumerate(lines) if "CALL.REL.NOINC R" in line)
    lines[indirect] = replace_once(lines[indirect], r"CALL.*;", "NOP ;")
    return lines


def test_inserted_lines_move_targets_and_return_addresses():
    lines = calling_part()
    before, after = (
        functions("\n".join(each), check=False)["kernel"].words for each in (lines, [NOP, *lines])
    )
    pairs = [
        (decode(a, address=16 * n), decode(b, address=16 * n + 16))
        for n, (a, b) in enumerate(zip(before, after[1:], strict=True))
    ]
    assert all(new.target == (old.target and old.target + 16) for old, new in pairs)
    moved = [(old, new) for old, new in pairs if old.word != new.word and old.mnemonic == "MOV"]
    assert moved and all(new.operands[1].value == old.operands[1].value + 16 for old, new in moved)


def test_lines_from_the_middle_keep_their_words():
    assert (
        functions("\n".join(calling_part()[80:120]), check=False)["kernel"].words
        == original("calls").words[40:60]
    )


def test_what_a_paste_lacks_is_named():
    text = dump("cuobjdump", "sm_121")
    with pytest.raises(SassError, match="table of this jump is not in the pasted text"):
        assemble(text)
    with pytest.raises(SassError, match="both its encoding comments"):
        functions("\n".join(calling_part()[:3]))
    exchange = (
        "Function : exchange" + text.partition("Function : exchange")[2].partition("Function")[0]
    )
    program = build(exchange)
    assert program.functions[0].code == original("exchange").code
    assert "no parameters" in program.warnings[0].message


def test_a_line_below_a_pasted_label_becomes_its_target():
    text = """
        .param u32 n
        .target sm_90
    .L_x_0:
        [B------:R-:W-:Y:S02] NOP ;
        /*0000*/ BRA `(.L_x_0) ;  /* 0xfffffffc00fc7947 */
                                  /* 0x000fc0000383ffff */
    """
    kernel = functions(text)["kernel"]
    assert decode(kernel.words[1], "sm_90", 16).target == 0 and len(kernel.parameters) == 1
