"""Keep glibc's allocator from holding on to what tasks have freed: half a gigabyte, otherwise. Elsewhere, nothing."""

import ctypes
import os
import platform

_M_ARENA_MAX = -8
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_between_threads() -> None:
    """By default each new thread starts a heap of its own."""
    if _glibc and "MALLOC_ARENA_MAX" not in os.environ:
        _glibc.mallopt(_M_ARENA_MAX, 1 + (os.cpu_count() or 1) // 4)


def release_freed() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
