"""Without a GPU, the kernels run in Triton's interpreter. Triton reads the variable when it is imported."""

import os

from fedid_core.ckks.backends.gpu.detection import resolve_device

if resolve_device("auto") == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
