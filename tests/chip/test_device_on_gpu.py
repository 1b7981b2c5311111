import numpy as np
import pytest

from sass121.chip import compile_nvrtc
from sass121.errors import SassError

pytestmark = pytest.mark.gpu

SCALE = """
extern "C" __global__ void scale(float* x, float factor, int n) {
    extern __shared__ float staged[];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    staged[threadIdx.x] = factor;
    if (i < n) x[i] *= staged[threadIdx.x];
}
"""


@pytest.fixture(scope="module")
def scale(device):
    return device.load(compile_nvrtc(SCALE, device.arch)).kernel()


def test_a_launch_computes_and_is_timed(device, scale):
    x = np.arange(1000, dtype=np.float32)
    with device.upload(x) as buffer:
        seconds = device.time(lambda: scale.launch(4, 256, buffer, 2.0, 999, shared_bytes=65536))
        assert buffer.read(np.float32).tolist() == [*(2 * x[:999]), 999]
    assert 0 < seconds < 1


def test_a_kernel_knows_its_name_parameters_and_occupancy(device, scale):
    assert (scale.name, scale.parameter_sizes) == ("scale", [8, 4, 4])
    assert scale.resident_blocks(256) >= device.limits.multiprocessors


def test_parts_of_a_buffer_are_written_and_read(device):
    with device.allocate(16) as buffer:
        buffer.fill(0xDEADBEEF)
        buffer.write(np.array([7], np.uint32), offset=8)
        assert buffer.read(np.uint32, 2, offset=4).tolist() == [0xDEADBEEF, 7]


def test_an_empty_array_makes_the_round_trip(device):
    assert device.upload(np.zeros(0, np.float32)).read(np.float32).size == 0


def test_what_is_beyond_the_gpu_is_refused_and_spoils_nothing(device, scale):
    with pytest.raises(SassError, match="to spare"):
        device.allocate(device.limits.memory_bytes + 1)
    with pytest.raises(SassError, match="no kernel named 'absent'"):
        scale.module.kernel("absent")
    with pytest.raises(SassError, match="dynamic shared memory"):
        scale.launch(1, 1, 0, 0.0, 0, shared_bytes=1 << 20)
    device.wait()
