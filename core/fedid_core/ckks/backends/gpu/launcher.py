"""Compiling and launching the kernels. With TRITON_INTERPRET=1 they run on the host, for tests."""

import inspect
import os
from functools import cached_property
from typing import Any

import triton
from triton.compiler import ASTSource

from fedid_core.ckks.backends.gpu import kernels, ntt
from fedid_core.ckks.scheme.context import RING_DIMENSION

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


class TritonKernel:
    """One specialisation of a Triton function, all of whose other parameters are 64-bit integers.

    Triton's own dispatch inspects every argument on each call, which takes longer than a small kernel runs.
    """

    def __init__(self, function: Any, tile_size: int, warp_count: int, **constants: int) -> None:
        # The interpreter's cost is per program, so it gets the largest tile that still leaves two programs.
        tile_size = RING_DIMENSION // 2 if INTERPRETED else tile_size
        self._function, self._warp_count = function, warp_count
        self._constants = {**constants, "TILE": tile_size}
        self.tile_count = RING_DIMENSION // tile_size

    def compile_kernel(self, target: Any = None) -> Any:
        """Compile for a Triton `GPUTarget`, or by default for the current device."""
        names = inspect.signature(self._function.fn).parameters
        signature = {name: "constexpr" if name in self._constants else "i64" for name in names}
        options = {"num_warps": self._warp_count, "sanitize_overflow": False}
        return triton.compile(ASTSource(self._function, signature, self._constants), target, options)

    @cached_property
    def _launchable(self) -> Any:
        return self._function if INTERPRETED else self.compile_kernel()

    def preload_kernel(self) -> None:
        """Compile and load the kernel now, so that no check waits for that."""
        self._launchable[1, 1, 1]

    def launch_grid(self, grid: tuple[int, int, int], *arguments: int) -> None:
        self._launchable[grid](*arguments, *self._constants.values())


FORWARD_COLUMNS = TritonKernel(ntt.transform_columns, 2048, 4, INVERSE=False)
FORWARD_ROWS = TritonKernel(ntt.transform_rows, 2048, 4, INVERSE=False)
INVERSE_COLUMNS = TritonKernel(ntt.transform_columns, 2048, 4, INVERSE=True)
INVERSE_ROWS = TritonKernel(ntt.transform_rows, 2048, 4, INVERSE=True)
CONVERT_BASIS = TritonKernel(kernels.convert_basis, 512, 4)
COMBINE_PARTS = TritonKernel(kernels.combine_parts, 512, 4)
MULTIPLY_KEY = TritonKernel(kernels.multiply_key, 512, 4)
MULTIPLY_DIAGONALS = TritonKernel(kernels.multiply_diagonals, 512, 4)
MULTIPLY_PARTS = {
    (left, right): TritonKernel(kernels.multiply_parts, 512, 4, X_PART_COUNT=left, Y_PART_COUNT=right)
    for left, right in ((2, 2), (2, 1), (3, 1))
}
"""By the part counts of the two factors."""

ALL_KERNELS = (
    FORWARD_COLUMNS,
    FORWARD_ROWS,
    INVERSE_COLUMNS,
    INVERSE_ROWS,
    CONVERT_BASIS,
    COMBINE_PARTS,
    MULTIPLY_KEY,
    MULTIPLY_DIAGONALS,
    *MULTIPLY_PARTS.values(),
)
