"""Random numbers that are a pure function of a seed, a position and a stream."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Stream(IntEnum):
    EDIT = 1
    SAMPLING = 2


def uniform(seeds: list[int], positions: list[int], stream: Stream, count: int) -> NDArray[np.float32]:
    """Return numbers strictly between 0 and 1, in the shape [rows, count]."""
    rows = np.array([[seed % 2**64 for seed in seeds], positions], np.uint64)
    state = _mix(_mix(rows[0]) + rows[1])
    state = _mix(state + np.uint64(stream))
    bits = _mix(state[:, None] + np.arange(count, dtype=np.uint64))
    # A 23-bit integer plus 0.5 is exact in fp32, so nothing rounds up to 1.
    return ((bits >> np.uint64(41)).astype(np.float32) + np.float32(0.5)) * np.float32(2**-23)


def _mix(state: NDArray[Any]) -> NDArray[np.uint64]:
    """Apply one step of SplitMix64."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
