"""The CPU back end: SIMD kernels that llvmlite compiles for this processor when they are imported."""
