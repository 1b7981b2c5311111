// Halves what is positive, and gives 0 for the rest. The tutorial edits it.
extern "C" __global__ void activation(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = fmaxf(x[i], 0.0f) * 0.5f;
}
