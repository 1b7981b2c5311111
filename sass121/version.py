"""The version, which is here because reading a package's metadata is slow."""

VERSION = "0.1.0"
