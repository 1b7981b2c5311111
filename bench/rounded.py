"""The cost of the correctly rounded functions, against CUDA's float and float64 ones.

Needs a GPU:  python bench/rounded.py

Each kernel sums 2^32 results. The arguments are random, so the threads of a warp do not take
their slow paths together. "Net" ratios leave out the time of the loop with no function in it.
"""

from statistics import geometric_mean

from sass121 import assemble
from sass121.chip import load_assembled, open_device
from sass121.chip.nvrtc import compile_nvrtc
from sass121.numerics.rounded import HEADER, MACROS

BLOCKS, THREADS, CALLS, UNROLLED, RUNS = 1 << 12, 256, 1 << 12, 4, 3
MULTIPLIER, INCREMENT, SPREAD = 1664525, 1013904223, 0x2545F491

CASES = {  # the interval of the arguments, and the function in CUDA for a float or a double
    "exp": (-20, 20, "exp(x)"),
    "exp2": (-20, 20, "exp2(x)"),
    "log": (0.01, 100, "log(x)"),
    "log2": (0.01, 100, "log2(x)"),
    "sin": (-100, 100, "sin(x)"),
    "cos": (-100, 100, "cos(x)"),
    "tanh": (-5, 5, "tanh(x)"),
    "erf": (-4, 4, "erf(x)"),
    "sigmoid": (-10, 10, "1 / (1 + exp(-x))"),
    "gelu": (-6, 6, "T(0.5) * x * (1 + erf(x * T(0.70710678118654752)))"),
}


def cuda_kernel(expression, type, low, high):
    return f"""
#include "{HEADER}"
typedef {type} T;
extern "C" __global__ void summing(float* sums) {{
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, state = i * {SPREAD};
  float sum = 0;
#pragma unroll {UNROLLED}
  for (int k = 0; k < {CALLS}; k++) {{
    state = state * {MULTIPLIER} + {INCREMENT};
    T x = fmaf(float(state), float({(high - low) / 2**32}), float({low}));
    sum += float({expression});
  }}
  sums[i] = sum;
}}"""


def macro_kernel(name, low, high):
    return f"""
.include "{MACROS}"
.kernel summing
.param ptr sums
.reg i, state, increment, start, left, x, y, sum
.reg.64 address
.pred more
    global_index i
    IMAD state, i, {SPREAD}, RZ
    MOV increment, {INCREMENT}
    MOV start, f32_bits({low})
    MOV left, {CALLS}
    MOV sum, RZ
next:
    IMAD state, state, {MULTIPLIER}, increment
    I2FP.F32.U32 x, state
    IADD3 left, left, -1, RZ
    FFMA x, x, {(high - low) / 2**32}, start
    ISETP.GT.AND more, PT, left, RZ, PT
    cr_{name} y, x
    FADD sum, sum, y
@more BRA next
    element address, sums, i, 4
    STG.E global[address], sum
    EXIT
"""


def modules(device, name):
    """For the macro, the header, CUDA's float function and its float64 one."""
    low, high, expression = CASES[name]
    yield load_assembled(device, assemble(macro_kernel(name, low, high), device.arch))
    for code, type in ((f"cr_{name}f(x)", "float"), (expression, "float"), (expression, "double")):
        yield device.load(compile_nvrtc(cuda_kernel(code, type, low, high), device.arch))


def main():
    device = open_device()
    sums = device.allocate(4 * BLOCKS * THREADS)

    def milliseconds(module):
        kernel = module.kernel()
        times = (device.time(lambda: kernel.launch(BLOCKS, THREADS, sums)) for _ in range(RUNS))
        return 1000 * min(times)

    empty = milliseconds(device.load(compile_nvrtc(cuda_kernel("x", "float", 1, 2), device.arch)))
    print(f"{device.name}; the loop alone takes {empty:.2f} ms")
    columns = ("macro", "header", "float", "float64")
    titles = ("macro/float", "header/float", "net macro", "net header", "macro/f64", "header/f64")
    print(f"{'ms':8}", *(f"{title:>12}" for title in (*columns, *titles)))
    rows = []
    for name in CASES:
        *ours, single, double = times = list(map(milliseconds, modules(device, name)))
        net = [(each - empty) / (single - empty) for each in ours]
        rows.append([*times, *(t / single for t in ours), *net, *(t / double for t in ours)])
        print(f"{name:8}", *(f"{value:12.2f}" for value in rows[-1]), flush=True)
    means = map(geometric_mean, zip(*rows, strict=True))
    print(f"{'mean':8}", *(f"{mean:12.2f}" for mean in means))


if __name__ == "__main__":
    main()
