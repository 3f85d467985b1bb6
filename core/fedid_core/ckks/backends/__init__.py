"""The devices that run the arithmetic. `interface` defines what each must provide."""

from functools import cache
from typing import Any, Literal

from fedid_core.ckks.backends.interface import Backend

Device = Literal["auto", "cpu", "cuda"]


@cache
def get_backend(device: Device) -> Backend[Any]:
    """Return the process's back end for `device`. The first call compiles its kernels."""
    from fedid_core.ckks.backends.gpu.detection import resolve_device

    if device == "auto":
        return get_backend(resolve_device(device))
    if resolve_device(device) == "cuda":
        from fedid_core.ckks.backends.gpu.backend import GpuBackend

        return GpuBackend()
    from fedid_core.ckks.backends.cpu.backend import CpuBackend

    return CpuBackend()
