"""Attention that reads keys and values where they lie in the cache, for prompts and for decoding alike."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from leakbench.engine.attention import Scoring
from leakbench.engine.batch import Batch
from leakbench.engine.cpu.jit import follow_torch, kernel, routine
from leakbench.engine.cpu.memory import (
    ELEMENTS,
    load,
    local_vectors,
    pointer,
    prefetch,
    shifted,
    static,
    store,
    zeros,
)
from leakbench.engine.cpu.vectors import LANES, exp, largest, maximum, partial_dot, total, totals

# Neighbouring rows share a trunk. One thread takes a block of them, so that the trunk leaves memory once.
BLOCK_ROWS = 16
LOOKAHEAD = 16


class KernelAttention:
    """For fp32 or bf16, and heads whose width is a multiple of `LANES`."""

    def __init__(self, batch: Batch, device: torch.device) -> None:
        self._table = (batch.paths, batch.starts, batch.positions)
        self._scores: Tensor | None = None
        self._threads = follow_torch()

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, cache: Tensor, scoring: Scoring) -> Tensor:
        _, heads, rows, width = query.shape
        key_heads, capacity, entry = cache.shape
        _, _, positions = self._table
        if (
            not key.shape
            == value.shape
            == (1, key_heads, len(positions), entry // 2)
            == ((1, key_heads, rows, width))
        ):
            raise ValueError("The queries, keys and values do not match the batch and the cache.")
        sharing = heads // key_heads
        if self._scores is None or self._scores.shape[1] != sharing:
            shape = (self._threads, sharing, (int(positions.max()) // LANES + 1) * LANES)
            self._scores = torch.empty(shape, dtype=torch.float32)
        query, key, value = (_readable(tensor, cache.dtype) for tensor in (query, key, value))
        output = cache.new_empty(1, rows, heads, width)
        _attend(
            *(_located(tensor) for tensor in (query, key, value)),
            (cache.data_ptr(), key_heads, capacity),
            (self._scores.data_ptr(), self._threads, self._scores.shape[2]),
            output.data_ptr(),
            *self._table,
            *scoring,
            ELEMENTS[cache.dtype],
            static(sharing),
            static(width // LANES),
        )
        return output


def _readable(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype == dtype and tensor.stride(3) == 1 else tensor.to(dtype).contiguous()


def _located(tensor: Tensor) -> tuple[int, int, int]:
    """The address, and the strides of heads and of rows."""
    return tensor.data_ptr(), tensor.stride(1), tensor.stride(2)


@kernel
def _attend(
    query: Any,
    key: Any,
    value: Any,
    cache: Any,
    scratch: Any,
    output: int,
    paths: Any,
    starts: Any,
    positions: Any,
    scale: float,
    window: int,
    softcap: float,
    element: Any,
    sharing: Any,
    width: Any,
) -> None:
    cache_address, key_heads, capacity = cache
    scratch_address, threads, longest = scratch
    rows = len(positions)
    size = LANES * len(width)
    for row in prange(rows):
        entries = pointer(cache_address, element)
        slot = paths[starts[row] + positions[row]]
        for head in range(key_heads):
            entry = (head * capacity + slot) * 2 * size
            store(entries, entry, _load_head(key, head, row, element, width))
            store(entries, entry + size, _load_head(value, head, row, element, width))

    blocks = (rows + BLOCK_ROWS - 1) // BLOCK_ROWS
    for thread in prange(threads):
        scores = shifted(pointer(scratch_address, np.float32(0)), np.int64(thread) * len(sharing) * longest)
        for piece in range(np.int64(thread), blocks * key_heads, threads):
            block, head = divmod(piece, key_heads)
            entries = shifted(pointer(cache_address, element), head * capacity * 2 * size)
            for row in range(block * BLOCK_ROWS, min(rows, (block + 1) * BLOCK_ROWS)):
                end = positions[row] + 1
                count = min(end, window) if window else end
                slots = shifted(pointer(paths.ctypes.data, np.int32(0)), starts[row] + end - count)
                _score(
                    query, head, row, entries, slots, count, scores, longest, scale, element, sharing, width
                )
                first = (row * key_heads + head) * len(sharing) * size
                target = shifted(pointer(output, element), first)
                _mix(entries, slots, count, scores, longest, softcap, target, sharing, width)


@routine
def _load_head(located: Any, head: int, row: int, element: Any, width: Any) -> Any:
    address, head_stride, row_stride = located
    return load(pointer(address, element), head * head_stride + np.int64(row) * row_stride, width)


@routine
def _score(
    query: Any,
    head: int,
    row: int,
    entries: Any,
    slots: Any,
    count: int,
    scores: Any,
    longest: int,
    scale: float,
    element: Any,
    sharing: Any,
    width: Any,
) -> None:
    """Multiply each key by the queries of all the heads that share it."""
    size = LANES * len(width)
    queries = local_vectors(width, sharing, 1)
    partials = local_vectors(LANES, sharing, LANES)
    for member in range(len(sharing)):
        queries[member] = _load_head(query, head * len(sharing) + member, row, element, width) * scale
    for first in range(0, count, LANES):
        for lane in range(LANES):
            # Lanes past the end repeat the last key, which leaves the largest score as it is.
            entry = slots[min(first + lane, count - 1)] * 2 * size
            prefetch(entries, slots[min(first + lane + LOOKAHEAD, count - 1)] * 2 * size, width)
            prefetch(entries, entry + size, width)
            key = load(entries, entry, width)
            for member in range(len(sharing)):
                partials[member * LANES + lane] = partial_dot(queries[member], key)
        for member in range(len(sharing)):
            store(scores, member * longest + first, totals(partials, member * LANES))


@routine
def _mix(
    entries: Any,
    slots: Any,
    count: int,
    scores: Any,
    longest: int,
    softcap: float,
    target: Any,
    sharing: Any,
    width: Any,
) -> None:
    """Average the values by the softmax of the scores."""
    size = LANES * len(width)
    sums = local_vectors(width, sharing, 1)
    masses = local_vectors(LANES, sharing, 1)
    for member in range(len(sharing)):
        sums[member] = zeros(width)
        masses[member] = _exponentiate(scores, member * longest, count, softcap)
    for index in range(count):
        value = load(entries, (slots[index] * 2 + 1) * size, width)
        for member in range(len(sharing)):
            sums[member] = sums[member] + value * scores[member * longest + index]
    for member in range(len(sharing)):
        store(target, member * size, sums[member] * (1 / total(masses[member])))


@routine
def _exponentiate(scores: Any, start: int, count: int, softcap: float) -> Any:
    """Turn scores into weights, in place. The lanes of the result add up to their sum."""
    end = start + count
    if softcap:
        for index in range(start, end, LANES):
            tanh = 1 - 2 / (exp(load(scores, index, LANES) * (2 / softcap)) + 1)
            store(scores, index, tanh * softcap)
    peaks = load(scores, start, LANES)
    for index in range(start, end, LANES):
        peaks = maximum(peaks, load(scores, index, LANES))
    peak = largest(peaks)
    for index in range(end, end + -count % LANES):
        scores[index] = -np.inf
    mass = zeros(LANES)
    for index in range(start, end, LANES):
        weights = exp(load(scores, index, LANES) - peak)
        store(scores, index, weights)
        mass = mass + weights
    return mass
