"""Returning freed memory to the operating system."""

import ctypes
import threading
import time

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_TRIM_SECONDS = 2
_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")


def trim_heap() -> None:
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)


def configure_allocator() -> None:
    """By default, glibc keeps a heap for each thread, and retains what large messages and old models have freed."""
    if not _IS_GLIBC:
        return  # other C libraries do neither
    for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_THRESHOLD, 1 << 20), (_M_TRIM_THRESHOLD, 1 << 22)):
        _LIBC.mallopt(option, value)

    def trim_periodically() -> None:
        while True:
            time.sleep(_TRIM_SECONDS)
            trim_heap()

    threading.Thread(target=trim_periodically, daemon=True).start()
