"""Bit-exact arithmetic, written once for NumPy arrays and for native code."""
