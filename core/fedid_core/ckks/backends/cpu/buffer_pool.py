"""A pool of ciphertext buffers. A buffer returns to the pool as soon as its array is garbage collected.

Every step allocates and frees arrays of a few megabytes. The C library would return that memory to the
operating system, and the resulting page faults would take a quarter of a search's time. The most recently
freed buffer is reused first, because it is likely to be in the CPU cache.
"""

import math
import mmap
import weakref
from collections import defaultdict, deque
from contextlib import suppress

import numpy as np

from fedid_core.ckks.scheme.context import RING_DIMENSION
from fedid_core.ckks.scheme.residues import Residues

_HUGE_PAGE_BYTES = 2 << 20
_MAX_FREE_BYTES_PER_SIZE = 1 << 30

_free_buffers: dict[int, deque[mmap.mmap]] = defaultdict(deque)


def allocate_buffer(*leading_shape: int) -> Residues:
    """Return an uninitialized array of shape (*leading_shape, RING_DIMENSION)."""
    word_count = math.prod(leading_shape) * RING_DIMENSION
    size_bytes = -(-4 * word_count // _HUGE_PAGE_BYTES) * _HUGE_PAGE_BYTES
    try:
        memory = _free_buffers[size_bytes].pop()
    except IndexError:
        memory = mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE)
        with suppress(OSError):  # The Linux kernel may have been built without huge pages.
            memory.madvise(mmap.MADV_HUGEPAGE)
    flat = np.frombuffer(memory, np.uint32, word_count)
    # Every view of the array keeps `flat` alive.
    weakref.finalize(flat, _release_buffer, memory).atexit = False
    return flat.reshape(*leading_shape, RING_DIMENSION)


def _release_buffer(memory: mmap.mmap) -> None:
    if len(free := _free_buffers[len(memory)]) * len(memory) < _MAX_FREE_BYTES_PER_SIZE:
        free.append(memory)
