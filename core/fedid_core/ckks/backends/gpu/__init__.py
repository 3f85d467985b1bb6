"""The GPU back end: Triton kernels for NVIDIA GPUs, on memory that PyTorch allocates."""
