"""Loading our own cubins."""

from sass121.chip.device import Device, Module


def load_assembled(device: Device, cubin: bytes) -> Module:
    return device.load(cubin)
