"""Tracks which prefix each cache slot holds, in a trie with one node and one slot for each position."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

Slots = NDArray[np.int32]
ROOT = -1


class PrefixTrie:
    """Assigns cache slots to prefixes, and evicts them when the cache is full.

    A running job pins its whole path. Of the other slots, the least recently used are evicted first, and
    those that an announced job is waiting for are evicted last.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._children: dict[tuple[int, Hashable], int] = {}
        self._edges: dict[int, tuple[int, Hashable]] = {}
        self._free: list[int] = []
        self._pins = np.zeros(capacity, np.int32)
        self._released_at = np.zeros(capacity, np.int64)
        self._depths = np.zeros(capacity, np.int32)
        self._clock = 0
        self._pinned_paths = 0
        self._awaited_until = np.zeros(capacity, np.int64)

    def match(self, symbols: Iterable[Hashable]) -> Slots:
        """Return the slots of the longest cached prefix of `symbols`."""
        path = []
        slot: int | None = ROOT
        find = self._children.get
        for symbol in symbols:
            if (slot := find((slot, symbol))) is None:  # type: ignore[arg-type]
                break
            path.append(slot)
        return np.array(path, np.int32)

    def descend(self, parent: int, symbol: Hashable, depth: int) -> tuple[int, bool]:
        """Pin the child of a pinned slot. Return its slot, and whether it is new and must be computed."""
        edge = (parent, symbol)
        slot = self._children.get(edge)
        is_new = slot is None
        if slot is None:
            slot = self._children[edge] = self._allocate()
            self._edges[slot] = edge
            self._depths[slot] = depth
            self._awaited_until[slot] = 0
        self._pins[slot] += 1
        return slot, is_new

    def announce(self, paths: Iterable[Slots]) -> None:
        """Say which paths will be pinned next, in their order."""
        for turn, path in enumerate(paths, self._pinned_paths + 1):
            self._awaited_until[path] = turn

    def pin(self, path: Slots) -> None:
        self._pinned_paths += 1
        self._pins[path] += 1

    def release(self, path: Slots) -> None:
        self._clock += 1
        self._pins[path] -= 1
        self._released_at[path] = self._clock

    def unpinned(self, path: Slots | None = None) -> int:
        """Count the slots that no running job holds, in `path` or in the whole cache."""
        pins = self._pins if path is None else self._pins[path]
        return len(pins) - int(np.count_nonzero(pins))

    def _allocate(self) -> int:
        if not self._free:
            if len(self._edges) < self.capacity:
                return len(self._edges)
            self._evict()
        return self._free.pop()

    def _evict(self) -> None:
        # Paths are announced and released whole, so this order never takes a slot before its child.
        idle = np.flatnonzero(self._pins == 0)
        awaited = self._awaited_until[idle] > self._pinned_paths
        order = np.lexsort((-self._depths[idle], self._released_at[idle], awaited))
        self._free = sorted(idle[order[: self.capacity // 32 + 1]].tolist(), reverse=True)
        for slot in self._free:
            del self._children[self._edges.pop(slot)]
