"""File locks, by which processes that share a home take turns."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass


@contextmanager
def if_free(path: Path) -> Iterator[bool]:
    """Take the lock without waiting, and yield whether that succeeded."""
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
    """Hold the lock, and print a message first if another process makes this one wait."""
    from filelock import FileLock

    with if_free(path) as free:
        if not free:
            print(f"waiting for another process that has {what}", file=sys.stderr)
    with FileLock(path):
        yield
