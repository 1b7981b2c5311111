"""Other people's kernels on the GPU, as compiled and after `schedule`."""
