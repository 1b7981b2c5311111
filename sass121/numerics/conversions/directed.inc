// The chip converts to 8 and 4 bits only to nearest. This rounds x in another mode ("RZ", "RM" or
// "RP") to a value of the narrow format, which then converts exactly.
.macro round_directed x, mode, fraction_bits, smallest_normal, largest
    .reg rounder, sum
    FMNMX.NAN x, x, largest, PT
    FMNMX.NAN x, x, -largest, !PT

    // A power of two with the sign of x, whose last bit is worth one step of the narrow format.
    FMNMX rounder, |x|, smallest_normal, !PT
    LOP3.LUT rounder, rounder, 0x7f800000, RZ, 0xc0, !PT
    FMUL rounder, rounder, 1 << (23 - fraction_bits)
    LOP3.LUT rounder, x, 0x80000000, rounder, 0xea, !PT

    FADD.${mode} sum, x, rounder
    FADD sum, sum, -rounder
    LOP3.LUT x, x, 0x80000000, sum, 0xea, !PT       // a zero keeps the sign of x
.end
