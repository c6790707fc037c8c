"""Keeps freed memory in the process while a model trains on the CPU."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# These option numbers come from glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
# Batches of many shapes leave holes in the heap, which would grow to several times the model.
STEPS_PER_TRIM = 16


@contextmanager
def reused_memory() -> Iterator[Callable[[int], object]]:
    """Make malloc keep freed memory, and yield a function to call with each step's number.

    By default glibc returns large blocks to the system, and faulting them in again takes a third of each
    step. The yielded function trims the heap every `STEPS_PER_TRIM` steps.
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
        # glibc stops adjusting its thresholds once they are set, so they are left at the values that it would
        # have reached.
        libc.mallopt(_MMAP_MAX, 1 << 16)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 64 << 20)
        libc.malloc_trim(0)
