"""The exact values that results are measured from.

Each float64 formula uses only IEEE operations in a fixed order, and no libm. It gives the same bits
on the GPU and on any CPU.
"""

from sass121.numerics.references.expression import find_reference
from sass121.numerics.references.named import NAMED, Reference

__all__ = ["NAMED", "Reference", "find_reference"]
