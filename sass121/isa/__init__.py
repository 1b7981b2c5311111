"""The instruction set as data: targets, tables, their loader and their lint."""
