"""Functions of lanes as CUDA kernels, so that the GPU judges results by the CPU's own code."""
