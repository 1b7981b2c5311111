"""Moves, logic, shifts and the other operations on bits."""

from functools import reduce
from operator import or_

from sass121.emulator.meanings.integer import TYPES
from sass121.emulator.operation import (
    ARITHMETIC,
    Operation,
    is_predicate,
    join_words,
    suffixes_of,
)
from sass121.fp.lanes import I32, I64, U32, U64, Lanes, clz, constant, minimum, popcount, where

# For each mode of PRMT, the selectors that the low two bits of its operand stand for.
_PERMUTATIONS = {
    "F4E": 0x6543_5432_4321_3210,
    "B4E": 0x0123_7012_6701_5670,
    "RC8": 0x3333_2222_1111_0000,
    "ECL": 0x3333_3222_3211_3210,
    "ECR": 0x3210_2210_1110_0000,
    "RC16": 0x3232_1010_3232_1010,
}
BYTE_SHIFTS = {"B0": 0, "B1": 8, "B2": 16, "B3": 24}
_PREDICATE_COUNT = 7


@ARITHMETIC.of("NOP")
def nothing(op: Operation) -> None:
    pass


@ARITHMETIC.of("MOV", "UMOV")
def move(op: Operation) -> None:
    op.write(op.bits(64 if op.flag("64") else 32))


@ARITHMETIC.of("SEL", "USEL")
def select(op: Operation) -> None:
    width = 64 if op.flag("64") else 32
    op.write(where(op.predicate(), op.bits(width), op.bits(width)))


def _look_up(table: int, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Bit 4a + 2b + c of the table, for each bit of the operands."""
    zero = c ^ c
    by_c = [(zero, ~c, c, ~zero)[table >> 2 * n & 3] for n in range(4)]
    return a & (b & by_c[3] | ~b & by_c[2]) | ~a & (b & by_c[1] | ~b & by_c[0])


@ARITHMETIC.of("LOP3", "ULOP3")
def logic(op: Operation) -> None:
    op.ignore("LUT")
    a, b, c = op.bits(), op.bits(), op.bits()
    result, other = _look_up(op.immediate(), a, b, c), op.predicate(False)
    op.write(result)
    op.write_predicate((result > 0) & other if op.flag("PAND") else (result > 0) | other)


@ARITHMETIC.of("PLOP3", "UPLOP3")
def predicate_logic(op: Operation) -> None:
    op.ignore("LUT")
    a, b, c = (
        op.predicate() if is_predicate(operand) else op.value(op.take("SIGN")).view(I32) < 0
        for operand in op.instruction.operands[2:5]
    )
    op.write_predicate(_look_up(op.immediate(), a, b, c))
    op.write_predicate(_look_up(op.immediate(), a, b, c))


def _bounded(op: Operation, count: Lanes, width: int = 32) -> Lanes:
    return count & width - 1 if op.flag("W") else minimum(count, width)


@ARITHMETIC.of("SHF", "USHF")
def funnel_shift(op: Operation) -> None:
    dtype, direction = op.choice(TYPES), op.one_of("L", "R")
    low, count, high = op.bits(), op.bits(), op.bits()
    wide = join_words([low, high]).view(I64 if dtype in (I32, I64) else U64)
    count = _bounded(op, count, 8 * dtype().itemsize).astype(wide.dtype)
    shifted = wide << count if direction == "L" else wide >> count
    op.write((shifted >> 32 if op.flag("HI") else shifted).astype(U32))


@ARITHMETIC.of("BMSK", "UBMSK")
def bit_mask(op: Operation) -> None:
    position, width = op.bits(), op.bits()
    if op.flag("W"):
        position, width = position & 31, width & 31
    op.write((1 << width) - 1 << position)


@ARITHMETIC.of("SGXT", "USGXT")
def extend(op: Operation) -> None:
    dtype = U32 if op.flag("U32") else I32
    value, width = op.bits().view(dtype), _bounded(op, op.bits())
    spare = (32 - width).view(dtype)
    op.write(value << spare >> spare)


@ARITHMETIC.of("POPC", "UPOPC")
def count_bits(op: Operation) -> None:
    op.write(popcount(op.bits()))


@ARITHMETIC.of("FLO", "UFLO")
def find_leading_one(op: Operation) -> None:
    value = op.bits()
    if not op.flag("U32"):
        value = value ^ (value.view(I32) >> 31).view(U32)
    zeros = clz(value)
    op.write(where(value > 0, zeros if op.flag("SH") else 31 - zeros, 0xFFFFFFFF))
    op.write_predicate(value > 0)


@ARITHMETIC.of("BREV", "UBREV")
def reverse(op: Operation) -> None:
    value = op.bits()
    for step in (1, 2, 4, 8, 16):
        mask = 0xFFFFFFFF // ((1 << step) + 1)  # alternate runs of `step` bits
        value = (value & mask) << step | value >> step & mask
    op.write(value)


@ARITHMETIC.of("PRMT", "UPRMT")
def permute(op: Operation) -> None:
    low, selectors, high = op.bits(), op.bits(), op.bits()
    if mode := op.choice(_PERMUTATIONS, 0):
        selectors = (constant(mode, U64) >> 16 * (selectors & 3)).astype(U32)
    pool = join_words([low, high])

    def pick(selector: Lanes) -> Lanes:
        byte = (pool >> 8 * (selector & 7)).astype(U32) & 0xFF
        return where((selector & 8) > 0, (byte >> 7) * 0xFF, byte)

    op.write(reduce(or_, [pick(selectors >> 4 * n) << 8 * n for n in range(4)]))


def _predicate_file(op: Operation) -> str:
    """Takes the operand PR or UPR, which stands for all predicates."""
    for operands in (op.sources, op.predicates, op.result_predicates):
        for operand in operands:
            if operand.name in ("PR", "UPR"):
                operands.remove(operand)
                return operand.name[:-1]
    raise op.refusal()


@ARITHMETIC.of("P2R", "UP2UR")
def predicates_to_register(op: Operation) -> None:
    file, shift = _predicate_file(op), op.choice(BYTE_SHIFTS, 0)
    kept, mask = op.bits(), op.immediate() & 0xFF if op.sources else 0xFF
    numbers = [n for n in range(_PREDICATE_COUNT) if mask >> n & 1]
    bits = [op.registers.read((file, n)).astype(U32) << shift + n for n in numbers]
    op.write(reduce(or_, bits, kept & (0xFFFFFFFF ^ mask << shift)))


@ARITHMETIC.of("R2P", "UR2UP")
def register_to_predicates(op: Operation) -> None:
    file, operand = _predicate_file(op), op.take(*BYTE_SHIFTS)
    byte = op.value(operand) >> sum(BYTE_SHIFTS[suffix] for suffix in suffixes_of(operand))
    mask = op.immediate() if op.sources else 0xFF
    op.writes += [
        ((file, n), (byte >> n & 1) > 0) for n in range(_PREDICATE_COUNT) if mask >> n & 1
    ]
