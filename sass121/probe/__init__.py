"""Recovery of encodings by differencing, with NVIDIA's tools as black boxes."""
