"""Deciding whether to use a GPU. PyTorch is imported only on hosts that have an NVIDIA driver."""

import ctypes
import os
import shutil
from importlib.util import find_spec
from typing import Literal

from fedid.errors import FedidError, Reason
from fedid_core.monitoring.logs import log

MIN_COMPUTE_CAPABILITY = (8, 0)


def _find_missing_requirement() -> str | None:
    if not (find_spec("torch") and find_spec("triton")):
        return "PyTorch and Triton are not installed; install fedid[gpu]"
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return "Triton needs a C compiler and Python's headers to build its kernel launcher"
    import torch

    if not torch.cuda.is_available():
        return f"PyTorch {torch.__version__} finds no usable CUDA device"
    if (capability := torch.cuda.get_device_capability()) < MIN_COMPUTE_CAPABILITY:
        return f"the GPU has compute capability {capability}, and the minimum is {MIN_COMPUTE_CAPABILITY}"
    return None


def resolve_device(device: str) -> Literal["cpu", "cuda"]:
    """Resolve the setting `device`. Raises CONFIG_INVALID if it is "cuda" and no GPU can be used."""
    if device == "cpu":
        return "cpu"
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        cause: str | None = "this host has no NVIDIA driver"
    else:
        if not (cause := _find_missing_requirement()):
            return "cuda"
    if device == "cuda":
        raise FedidError(Reason.CONFIG_INVALID, f'The setting device is "cuda", but {cause}.', "device")
    log.info("gpu_not_used", cause=cause)
    return "cpu"
