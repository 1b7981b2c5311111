"""What each arithmetic instruction means, written once over lanes for arrays and native code."""

from sass121.emulator.meanings import (
    bitwise,
    conversion,
    floating,
    half,
    integer,
    packed,
    transcendental,
)

__all__ = ["bitwise", "conversion", "floating", "half", "integer", "packed", "transcendental"]
