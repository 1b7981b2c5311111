"""NVIDIA's programs, run as black boxes."""
