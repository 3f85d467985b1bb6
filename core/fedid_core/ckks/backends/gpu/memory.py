"""Arrays in the device's memory, and the share of that memory which holds the index."""

import threading
import warnings
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedid_core.ckks.backends.gpu.launcher import INTERPRETED
from fedid_core.ckks.backends.interface import Diagonals
from fedid_core.ckks.scheme.context import RING_DIMENSION

DEVICE = torch.device("cpu" if INTERPRETED else "cuda")
_WORD_BYTES = 4

WORKSPACE_BYTES = 10 << 30
"""Kept free of the index, for keys, masks and the intermediate results of a Search with a review."""

# Probes and mapped index files are read-only, and `copy_to_device` only reads them.
warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


class DeviceArray:
    """`Polynomials` on the device: a (batch, parts, rows, RING_DIMENSION) view of a contiguous tensor.

    A key switch makes about ten views, and PyTorch's own indexing takes as long as a kernel launch.
    """

    __slots__ = ("_base", "arguments", "batch_size", "shape")

    def __init__(
        self, base: Tensor, arguments: tuple[int, int, int], batch_size: int, shape: tuple[int, ...]
    ) -> None:
        self._base, self.batch_size, self.shape = base, batch_size, shape
        self.arguments = arguments
        """The address, batch stride and part stride, as a kernel takes them. A batch of one has stride 0."""

    @classmethod
    def from_tensor(cls, tensor: Tensor) -> "DeviceArray":
        batch_size, part_count, row_count, _ = tensor.shape
        batch_stride = part_count * row_count * RING_DIMENSION if batch_size > 1 else 0
        arguments = tensor.data_ptr(), batch_stride, row_count * RING_DIMENSION
        return cls(tensor, arguments, batch_size, (part_count, row_count, RING_DIMENSION))

    def to_tensor(self) -> Tensor:
        (address, batch_stride, part_stride), base = self.arguments, self._base
        offset = base.storage_offset() + (address - base.data_ptr()) // _WORD_BYTES
        return base.as_strided(
            (self.batch_size, *self.shape), (batch_stride, part_stride, RING_DIMENSION, 1), offset
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: slice | tuple[slice, slice]) -> "DeviceArray":
        part_slice, row_slice = (key, slice(None)) if isinstance(key, slice) else key
        parts, rows = range(self.shape[0])[part_slice], range(self.shape[1])[row_slice]
        address, batch_stride, part_stride = self.arguments
        address += _WORD_BYTES * (parts.start * part_stride + rows.start * RING_DIMENSION)
        shape = len(parts), len(rows), RING_DIMENSION
        return DeviceArray(self._base, (address, batch_stride, part_stride), self.batch_size, shape)

    def split_batch(self, batch_sizes: Iterable[int]) -> list["DeviceArray"]:
        (address, batch_stride, part_stride), views = self.arguments, []
        for size in batch_sizes:
            arguments = address, batch_stride if size > 1 else 0, part_stride
            views.append(DeviceArray(self._base, arguments, size, self.shape))
            address += _WORD_BYTES * size * batch_stride
        return views


def copy_to_device(array: NDArray[Any]) -> Tensor:
    """Keeps the strides of a dense array. It doesn't wait for the kernels that are queued."""
    signed = array.view(np.int32) if array.dtype == np.uint32 else array
    return torch.from_numpy(signed).to(DEVICE, non_blocking=True, copy=True)


class DeviceIndexCache:
    """Keeps blocks on the device until `capacity_bytes` are in use. Every search streams the other blocks."""

    def __init__(self, capacity_bytes: int) -> None:
        self.free_bytes = capacity_bytes
        # Reentrant, because the garbage collector can run `_erase_tensor` in a thread that holds the lock.
        self._lock = threading.RLock()

    def add_diagonals(self, diagonals: Diagonals) -> Diagonals:
        with self._lock:
            if diagonals.residues.nbytes > self.free_bytes:
                return diagonals
            try:
                tensor = copy_to_device(diagonals.residues)
            except torch.OutOfMemoryError:  # Another process shares the device.
                return diagonals
            self.free_bytes -= tensor.nbytes
        cached = Diagonals(tensor, diagonals.baby_step_count)
        weakref.finalize(cached, self._erase_tensor, tensor).atexit = False
        return cached

    def _erase_tensor(self, tensor: Tensor) -> None:
        """A dropped block may hold deleted records, and PyTorch would keep its bytes until it reuses them."""
        with self._lock:
            self.free_bytes += tensor.nbytes
        tensor.zero_()
