"""A function under test: its code, what it should compute, and on which inputs."""

import math
import re
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from sass121.errors import Diagnostic, SassError, SourceError
from sass121.files import read_text
from sass121.fp.lanes import Lanes
from sass121.numerics.digest import DOMAIN

Metric = Literal["ulp", "relative", "absolute"]
METRICS: tuple[Metric, ...] = ("ulp", "relative", "absolute")

_SIGN, _INFINITY = 0x80000000, 0x7F800000
_HEADER = re.compile(
    r"\s*(?://+|#+)\s*(reference|bounds?|domain|subnormals|specials)\s*:\s*(.*?)\s*(?://.*)?",
    re.IGNORECASE,
)
_SWITCHES = {
    "subnormals": ("flushes", ("kept", "flushed")),
    "specials": ("ignores_specials", ("checked", "ignored")),
}


def float_of(bits: int) -> float:
    return float(struct.unpack("<f", struct.pack("<I", bits))[0])


def parse_number(text: str) -> float:
    """A decimal or hexadecimal float, `inf`, or a power of two such as `2^-22.9`."""
    try:
        if text.startswith("2^"):
            number = math.exp2(float(text[2:]))
        else:
            number = float.fromhex(text) if "0x" in text.lower() else float(text)
    except (ValueError, OverflowError):
        number = math.nan
    if math.isnan(number):
        raise SassError(f"{text!r} is not a number, such as 1.5, 0x1.8p0 or 2^-22")
    return number


def parse_range(text: str) -> range:
    """Input bits, as `START:STOP`. STOP is left out, and either may be empty."""
    try:
        start, stop = text.split(":")
        inputs = range(int(start or "0", 0), int(stop, 0) if stop else DOMAIN.stop)
    except ValueError:
        raise SassError(f"{text!r} is not a range of bits, such as 0x3f800000:0x40000000") from None
    if not DOMAIN.start <= inputs.start < inputs.stop <= DOMAIN.stop:
        raise SassError(f"the range {text} is empty, or outside 0:{DOMAIN.stop:#x}")
    return inputs


class Interval(NamedTuple):
    """The numbers from `low` to `high`, both included."""

    low: float
    high: float

    @classmethod
    def parse(cls, text: str) -> Self:
        ends = [end.strip() for end in text.split(":")]
        if len(ends) != 2:
            raise SassError(f"{text!r} is not an interval, such as -1:1")
        interval = cls(parse_number(ends[0] or "-inf"), parse_number(ends[1] or "inf"))
        if not any(interval.ranges()):
            raise SassError(f"the interval {text} holds no float32")
        return interval

    def ranges(self) -> tuple[range, range]:
        """The bits of the positive and of the negative float32 values in it."""
        return _magnitudes(self.low, self.high, 0), _magnitudes(-self.high, -self.low, _SIGN)

    def __str__(self) -> str:
        return f"[{self.low:g}, {self.high:g}]"


def _magnitudes(low: float, high: float, sign: int) -> range:
    ordered = range(_INFINITY + 1)
    start, stop = bisect_left(ordered, low, key=float_of), bisect_right(ordered, high, key=float_of)
    return range(sign + start, sign + stop)


@dataclass(frozen=True)
class Bound:
    """The largest error allowed, from the exact value. Half an ulp means correctly rounded."""

    limit: float
    metric: Metric = "ulp"
    interval: Interval | None = None  # it holds only for inputs in here,
    outside: bool = False  # or only for all the others
    source: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """`1.5`, `1.5 ulp`, `2^-22 relative`, `1e-6 absolute` or `correctly rounded`."""
        text = text.lower().replace("ulps", "ulp")
        if text == "correctly rounded":
            return cls(0.5)
        metric: Metric = next((name for name in METRICS if text.endswith(name)), "ulp")
        limit = parse_number(text.removesuffix(metric).strip())
        if not 0 <= limit < math.inf:
            raise SassError(f"the bound {text} must be finite, and 0 or more")
        return cls(limit, metric)

    @property
    def is_correct_rounding(self) -> bool:
        return (self.limit, self.metric, self.interval) == (0.5, "ulp", None)

    def __str__(self) -> str:
        if self.is_correct_rounding:
            return "correctly rounded"
        power = round(math.log2(self.limit or 1), 1)
        is_power = power < -3 and math.isclose(2**power, self.limit)
        text = f"2^{power:g} {self.metric}" if is_power else f"{self.limit:g} {self.metric}"
        side = "outside" if self.outside else "on"
        return f"{text} {side} {self.interval}" if self.interval else text


@dataclass(frozen=True)
class Function:
    """Code from 32 bits `x` to 32 bits `y`. With no reference, a sweep takes only its digests."""

    name: str
    source: str
    reference: str | None = None  # the exact value: a name, or an expression in x
    bounds: tuple[Bound, ...] = ()
    flushes: bool = False  # subnormal inputs count as zeros, and subnormal results may be zeros
    inputs: range = DOMAIN
    domain: Interval | None = None
    is_right: Callable[[Lanes, Lanes], Lanes] | None = None  # of x and y, in place of a reference
    chips: tuple[str, ...] = ("sm_121", "sm_90")  # the targets that have its instructions
    path: Path | None = None  # where its includes start from
    ignores_specials: bool = False  # wrong special values are reported, and fail no bound
    language: Literal["sass", "cuda"] = "sass"

    @classmethod
    def from_file(cls, path: Path, name: str | None = None) -> Self:
        return cls.from_text(read_text(path), name or path.stem, path)

    @classmethod
    def from_text(cls, source: str, name: str, path: Path | None = None) -> Self:
        """A snippet, with the defaults that its `// reference: exp` and like comments give."""
        return cls(name, source, path=path, **_read_header(source, str(path or name)))

    @classmethod
    def from_cuda(cls, code: str) -> Self:
        """An expression in `float x`, or a `.cu` file that defines `__device__ float f(float)`."""
        if not code.endswith((".cu", ".cuh")):
            source = f"__device__ float f(float x) {{ return (\n#line 1\n{code}\n); }}"
            return cls(code, source, language="cuda")
        return replace(cls.from_file(Path(code), code), language="cuda")

    def ranges(self, within: range = DOMAIN) -> list[range]:
        """The inputs that a sweep of `within` covers."""
        overlaps = [
            range(
                max(part.start, self.inputs.start, within.start),
                min(part.stop, self.inputs.stop, within.stop),
            )
            for part in (self.domain.ranges() if self.domain else [DOMAIN])
        ]
        return [part for part in overlaps if part]


def _read_header(source: str, file: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for number, line in enumerate(source.split("\n"), 1):
        if match := _HEADER.fullmatch(line):
            try:
                _set_field(fields, match[1].lower(), match[2].lower())
            except SassError as error:
                place = file, number, match.start(2) + 1
                raise SourceError([Diagnostic(*place, str(error), line)]) from None
    return fields


def _set_field(fields: dict[str, Any], key: str, value: str) -> None:
    match key:
        case "reference":
            fields["reference"] = value
        case "bound" | "bounds":
            fields["bounds"] = (*fields.get("bounds", ()), Bound.parse(value))
        case "domain":
            fields["domain"] = Interval.parse(value)
        case _:
            name, choices = _SWITCHES[key]
            if value not in choices:
                raise SassError(f"{key} are {' or '.join(choices)}, not {value!r}")
            fields[name] = value == choices[1]
