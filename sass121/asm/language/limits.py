"""Limits on what a source may expand to, each far above real use."""

MAX_NESTING = 64  # of blocks, macro calls and includes together
MAX_EXPRESSION_DEPTH = 100
MAX_EXPANSION = 200_000  # lines, turns and names that macros, loops and includes may produce
MAX_NAMED_REGISTERS = 32_768  # in one kernel, counting each expansion's own
MAX_INTEGER_BITS = 128
MAX_TEXT_LENGTH = 4096  # of an operand, and of a line that `${...}` has built
