"""Tuning glibc's allocator for tensors. Elsewhere, or where the user has set a MALLOC_* variable, it does nothing."""

import ctypes
import os
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


@cache
def _glibc() -> ctypes.CDLL | None:
    ours = platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ)
    return ctypes.CDLL(None) if ours else None


def keep_freed_memory() -> None:
    """By default a step's tensors go back to the system and are faulted in again: a third of a small step."""
    if glibc := _glibc():
        glibc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        glibc.mallopt(_TRIM_THRESHOLD, 512 << 20)


def release_freed_memory() -> None:
    """Gives back the gaps between live tensors. After a large backward pass, the next one fits few of them."""
    if glibc := _glibc():
        glibc.malloc_trim(0)
