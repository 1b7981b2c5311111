"""The inputs on which HMMA is measured: families of tiles, each aimed at one part of the rule."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sass121.fp.fitted import Rule
from sass121.fp.formats import BFLOAT, HALF, SINGLE, TF32, Format
from sass121.fp.hmma import dot
from sass121.numerics.fit.draws import Draws

ROWS, COLUMNS = 16, 8
TILE_RESULTS = ROWS * COLUMNS
FITTING_TILES = 16  # of each family
HELD_OUT_TILES = 512

_Array = NDArray[Any]


class Tiles(NamedTuple):
    """Bit patterns, each with the tile as its first axis."""

    a: _Array  # ROWS by depth
    b: _Array  # COLUMNS by depth
    c: _Array  # ROWS by COLUMNS


class Form(NamedTuple):
    name: str
    depth: int
    inputs: Format
    accumulator: Format

    @property
    def stored(self) -> Format:
        """An input as a register holds it: a TF32 has 13 more bits, which should not count."""
        return SINGLE if self.inputs == TF32 else self.inputs

    def predict(self, tiles: Tiles, rule: Rule | None = None) -> _Array:
        unused = self.stored.width - self.inputs.width
        a, b = tiles.a[:, :, None] >> unused, tiles.b[:, None] >> unused
        return dot(a, b, tiles.c, self.inputs, self.accumulator, rule)


FITTED_FORMS = {
    "F32": (Form("16816.F32", 16, HALF, SINGLE), Form("16816.F32.BF16", 16, BFLOAT, SINGLE)),
    "F16": (Form("16816.F16", 16, HALF, HALF),),
}
FORMS = (
    *FITTED_FORMS["F32"],
    *FITTED_FORMS["F16"],
    Form("1688.F32", 8, HALF, SINGLE),
    Form("1688.F32.BF16", 8, BFLOAT, SINGLE),
    Form("1688.F16", 8, HALF, HALF),
    Form("1688.F32.TF32", 8, TF32, SINGLE),
    Form("1684.F32.TF32", 4, TF32, SINGLE),
)


class _Maker:
    """Makes `count` tiles of one family. Each tile draws its own traits, then its values."""

    def __init__(self, form: Form, count: int, draws: Draws) -> None:
        self.form, self.draws = form, draws
        self.each = (count, 1, 1)
        self.formats = (form.stored, form.stored, form.accumulator)
        self.shapes = (
            (count, ROWS, form.depth),
            (count, COLUMNS, form.depth),
            (count, ROWS, COLUMNS),
        )

    def ordinary(self) -> Tiles:
        """Normal values near 1, whose sums show the block and the rounding."""
        return self._around((0, 0, 0), spreads=(0, 1, 2, 4))

    def cancelling(self) -> Tiles:
        """Two large products that cancel, leaving what the alignment kept of the others."""
        return self._with_cancelling_pair(self.ordinary())

    def wide(self) -> Tiles:
        return self._thinned(self._around((0, 0, 0), spreads=(8, 12, 16, 30)))

    def subnormal(self) -> Tiles:
        """Subnormal times large, which shows by which exponent a subnormal is aligned."""
        bias = self.form.inputs.bias
        tiles = self._around((-bias - 4, bias - 10, -14), spreads=(1, 2, 4))
        return self._with_cancelling_pair(tiles._replace(c=self._zeroed(tiles.c)))

    def tiny(self) -> Tiles:
        """Sums among the accumulator's subnormals, and below them."""
        fmt = self.form.accumulator
        depth = self.draws.between(0, fmt.fraction_bits + 12, self.each)
        return self._thinned(self._with_products_near(-fmt.bias - depth))

    def huge(self) -> Tiles:
        exponent = self.form.accumulator.bias + self.draws.between(-6, 2, self.each)
        return self._thinned(self._with_products_near(exponent))

    def boundary(self) -> Tiles:
        """One product on a rounding boundary of the smallest subnormal, and a far smaller one.

        Whether the second one still counts shows how small the alignment's exponent may be.
        """
        fmt = self.form.accumulator
        half = max((-fmt.bias - fmt.fraction_bits) // 2, -self.form.inputs.bias)
        a, b, c = (np.zeros(shape, np.int64) for shape in self.shapes)
        for factor in (a, b):
            shape = factor.shape[:2]
            factor[..., 0] = self._power_of_two(half + self.draws.between(0, 1, shape))
            factor[..., 1] = self._power_of_two(half - self.draws.between(0, 12, shape))
        return Tiles(a, b, c)

    def special(self) -> Tiles:
        """Zeros of either sign, infinities, NaNs, and the ends of each format's range."""
        rarity = self.draws.among((1, 4, 32, 64), self.each)
        only_zeros = self.draws.one_in(4, self.each)
        operands = []
        for bits, fmt in zip(self.ordinary(), self.formats, strict=True):
            ends = (1, fmt.smallest_normal - 1, fmt.smallest_normal, fmt.largest)
            chosen = self.draws.among(
                (0, 0, *ends, fmt.infinity, fmt.infinity, fmt.infinity + 1, fmt.nan), bits.shape
            )
            replaced = self.draws.between(0, 63, bits.shape) % rarity == 0
            value = np.where(only_zeros, 0, chosen) | bits & fmt.sign
            operands.append(np.where(replaced, value, bits))
        return Tiles(*operands)

    def arbitrary(self) -> Tiles:
        pairs = zip(self.formats, self.shapes, strict=True)
        return Tiles(*(self.draws.between(0, 2 * fmt.sign - 1, shape) for fmt, shape in pairs))

    def _with_products_near(self, exponent: _Array) -> Tiles:
        reach = self.form.inputs.bias // 3
        product = np.maximum(exponent, -8 * reach)  # f16 factors cannot reach f32's subnormals
        first = product // 2 + self.draws.between(-reach, reach, self.each)
        return self._around((first, product - first, exponent), spreads=(0, 1, 2, 4, 8))

    def _around(self, exponents: Sequence[_Array | int], spreads: Sequence[int]) -> Tiles:
        operands = []
        for centre, fmt, shape in zip(exponents, self.formats, self.shapes, strict=True):
            spread = self.draws.among(spreads, self.each)
            exponent = centre + self.draws.between(0, 0xFFFF, shape) % (2 * spread + 1) - spread
            # Short fractions make ties, and one sign throughout makes the largest sums.
            cut = self.draws.among((0, 0, 0, fmt.fraction_bits - 2), self.each)
            fraction = self.draws.between(0, fmt.smallest_normal - 1, shape) >> cut << cut
            negative = self.draws.one_in(2, shape) & ~self.draws.one_in(3, self.each)
            negative ^= self.draws.one_in(2, self.each)
            operands.append(_bits(fmt, negative, exponent, fraction))
        return Tiles(*operands)

    def _power_of_two(self, exponent: _Array) -> _Array:
        return _bits(self.form.stored, self.draws.one_in(2, exponent.shape), exponent, 0)

    def _with_cancelling_pair(self, tiles: Tiles) -> Tiles:
        """Two neighbours, so that no size of block parts them."""
        fmt = self.form.stored
        pair = self.draws.between(0, self.form.depth // 2 - 1, self.each)
        place = np.arange(self.form.depth)
        raised = (tiles.b[..., :1] & fmt.sign - 1) + (
            self.draws.between(0, 22, self.each) << fmt.fraction_bits
        )
        a = np.where(place // 2 == pair, tiles.a[..., :1] ^ place % 2 * fmt.sign, tiles.a)
        b = np.where(place // 2 == pair, np.minimum(raised, fmt.largest), tiles.b)
        return Tiles(a, b, tiles.c)

    def _zeroed(self, bits: _Array) -> _Array:
        sixteenths = self.draws.among((0, 0, 8, 14, 16), self.each)
        return np.where(self.draws.between(0, 15, bits.shape) < sixteenths, 0, bits)

    def _thinned(self, tiles: Tiles) -> Tiles:
        return Tiles(self._zeroed(tiles.a), tiles.b, self._zeroed(tiles.c))


def _bits(fmt: Format, negative: _Array, exponent: _Array, fraction: _Array | int) -> _Array:
    """±1.fraction * 2^exponent, truncated if subnormal, and held below infinity."""
    biased = np.minimum(exponent, fmt.bias) + fmt.bias
    significand = (fraction | fmt.smallest_normal) >> np.clip(1 - biased, 0, 63)
    magnitude = (np.maximum(biased - 1, 0) << fmt.fraction_bits) + significand
    return np.asarray(negative * fmt.sign | magnitude)


FAMILIES: dict[str, Callable[[_Maker], Tiles]] = {
    make.__name__: make
    for make in (
        _Maker.ordinary,
        _Maker.cancelling,
        _Maker.wide,
        _Maker.subnormal,
        _Maker.tiny,
        _Maker.huge,
        _Maker.boundary,
        _Maker.special,
        _Maker.arbitrary,
    )
}


class Batch(NamedTuple):
    """Tiles of one family, either for fitting or held out of it."""

    form: Form
    family: str
    held_out: bool

    @property
    def name(self) -> str:
        return f"hmma/{self.form.name}/{self.family}{'.crc32' if self.held_out else ''}"

    @property
    def size(self) -> int:
        return HELD_OUT_TILES if self.held_out else FITTING_TILES

    def tiles(self) -> Tiles:
        made = FAMILIES[self.family](_Maker(self.form, self.size, Draws(self.name)))
        return Tiles(*(operand.astype(np.uint32) for operand in made))


def batches(forms: Sequence[Form], held_out: bool) -> list[Batch]:
    return [Batch(form, family, held_out) for form in forms for family in FAMILIES]
