"""Words as functions of lanes, on arrays and as native code."""

import math

import numpy as np
import pytest

from sass121.asm import assemble
from sass121.codec import get_codec
from sass121.cubin import read_cubin
from sass121.emulator import lift
from sass121.errors import SassError
from sass121.fp.native import compile_lanes

X = np.arange(1, 100, dtype=np.uint32)


def lifted(text, arch="sm_121"):
    """From R0 to R1."""
    source = text.replace("; ", "\n") + "\nend: PMTRIG 0x7\nEXIT"
    words = read_cubin(assemble(source, arch)).kernel().words
    end = max(n for n, word in enumerate(words) if get_codec(arch).mnemonic_of(word) == "PMTRIG")
    return lift(words[:end], arch, [0], [1])


@pytest.fixture(params=["arrays", "native"])
def evaluate(request):
    prepare = compile_lanes if request.param == "native" else lambda function: function

    def evaluate(text):
        (y,), finished = prepare(lifted(text))(X)
        return [
            int(value) if is_there else None for value, is_there in zip(y, finished, strict=True)
        ]

    return evaluate


def test_branches_pick_a_side_for_each_lane(evaluate):
    text = (
        "ISETP.GT.AND P0, PT, R0, 40, PT; diverge B0, end; @P0 BRA `(large); IMAD R1, R0, R0, RZ; "
        "BRA `(join); large: IADD3 R1, R0, -40, RZ; join: reconverge B0"
    )
    assert evaluate(text) == [x - 40 if x > 40 else x * x for x in X]


def test_a_loop_runs_as_long_as_each_lane_needs(evaluate):
    text = (
        "MOV R1, 60; again: ISETP.EQ.AND P0, PT, R0, R1, PT; @P0 BRA `(end); "
        "ISETP.GT.AND P1, PT, R0, R1, PT; @P1 IADD3 R0, R0, -R1, RZ; @!P1 IADD3 R1, R1, -R0, RZ; "
        "BRA `(again)"
    )
    assert evaluate(text) == [math.gcd(x, 60) for x in X]


def test_an_exit_or_a_skipped_write_leaves_no_output(evaluate):
    test = "ISETP.EQ.AND P0, PT, R0, 7, PT"
    assert evaluate(f"{test}; MOV R1, 5; @P0 EXIT") == [None if x == 7 else 5 for x in X]
    assert evaluate(f"{test}; @!P0 MOV R1, 5") == [None if x == 7 else 5 for x in X]
    assert evaluate("NOP") == [None] * len(X)


def test_an_endless_loop_is_reported(evaluate, monkeypatch):
    monkeypatch.setattr("sass121.emulator.lifting.walk.MAX_ROUNDS", 100)
    with pytest.raises(
        SassError, match=r"`@P0 BRA .* did not end in 100 rounds for the input 0x00000032"
    ):
        evaluate("MOV R1, R0; ISETP.EQ.AND P0, PT, R0, 50, PT; again: @P0 BRA `(again)")


def test_fitted_units_are_named():
    assert lifted("MUFU.EX2 R1, R0").fitted_units == {"MUFU"}
    assert lifted("FADD R1, R0, R0").fitted_units == set()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("FADD R1, R0, R5", "`FADD R1, R0, R5` at 0x0: it reads R5, which nothing has written"),
        ("SHFL.DOWN PT, R1, R0, 1, 31", "SHFL needs a launch"),
        ("PMTRIG 0x1", "does not model PMTRIG"),
    ],
)
def test_what_is_no_function_of_the_input_is_refused(text, message):
    with pytest.raises(SassError, match=message):
        lifted(text)
