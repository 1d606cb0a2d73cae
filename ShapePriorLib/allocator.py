"""Tuning of the C library's allocator, for the command and the worker, which allocate one volume after another."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.
_MAX_RETAINED_BYTES = 2**30


def retain_freed_memory() -> None:
    """Make glibc reuse the memory of freed volumes, for the rest of the process. Call it before starting threads.

    By default each volume gets new pages, and their page faults take twice as long as decompressing a label map.
    """
    if platform.libc_ver()[0] == "glibc":
        # Only the main arena can hold a block of this size.
        for parameter, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, _MAX_RETAINED_BYTES)):
            ctypes.CDLL(None).mallopt(parameter, value)
