"""Keeps freed memory in the process while a model trains on the CPU."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
# Batches of many shapes leave holes in the heap, which would grow to several times the model.
STEPS_PER_TRIM = 16


@contextmanager
def reused_memory() -> Iterator[Callable[[int], object]]:
    """glibc hands large blocks back to the system, and faulting them in again takes a third of each step.

    Call what it yields with each step's number.
    """
    if platform.libc_ver()[0] != "glibc":
        yield lambda step: None
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, -1)
    try:
        yield lambda step: step % STEPS_PER_TRIM or libc.malloc_trim(0)
    finally:
        # These stop adapting once set, so they are left where they would have adapted to.
        libc.mallopt(_MMAP_MAX, 1 << 16)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 64 << 20)
        libc.malloc_trim(0)
