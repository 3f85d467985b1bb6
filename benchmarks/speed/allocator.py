"""Tunes glibc's allocator for the baseline, so that it reuses memory as the matcher does."""

import ctypes

# The parameter names and numbers of mallopt(3).
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8


def configure_allocator() -> None:
    """Make glibc retain freed memory. Call this once, before the process starts any threads.

    Every step of a circuit allocates and frees arrays of a few megabytes. By default glibc returns them to
    the kernel, and the page faults on reuse are slow. Only the main arena can be configured to retain them.
    """
    settings = {
        _M_ARENA_MAX: 1,
        _M_TRIM_THRESHOLD: 512 << 20,
        _M_TOP_PAD: 128 << 20,
        _M_MMAP_THRESHOLD: 32 << 20,
    }
    for option, value in settings.items():
        ctypes.CDLL(None).mallopt(option, value)
