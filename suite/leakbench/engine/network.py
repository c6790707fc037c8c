"""A model with the memory that it computes into: keys, values and a final hidden state for each slot."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from leakbench.engine.attention import Attention, Scoring, TorchAttention
from leakbench.engine.batch import Batch, even_parts
from leakbench.engine.interface import Halves, UnservedError


class Layout(NamedTuple):
    """The shapes and attention windows that the model's layers used in a trial forward pass."""

    windows: tuple[int, ...]  # Each layer has one.
    key_heads: int
    head_width: int
    hidden_width: int
    vocabulary: int
    dtype: torch.dtype

    @classmethod
    def of(cls, halves: Halves) -> Self:
        windows, shapes = [], set()

        def record(query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
            windows.append(scoring.window)
            shapes.update([key.shape, value.shape])
            return torch.zeros_like(query.transpose(1, 2), dtype=value.dtype)

        hidden = halves.body([0], torch.zeros(1, dtype=torch.long, device=halves.device), record)
        if len(shapes) != 1:
            raise UnservedError("its layers do not all use the attention interface, with one shape")
        _, key_heads, _, head_width = shapes.pop()
        vocabulary = halves.head(hidden).shape[1]
        return cls(tuple(windows), key_heads, head_width, hidden.shape[1], vocabulary, hidden.dtype)

    @property
    def slot_bytes(self) -> int:
        keys_and_values = len(self.windows) * self.key_heads * 2 * self.head_width
        return (keys_and_values + self.hidden_width) * self.dtype.itemsize


class Tuning(NamedTuple):
    attention: Callable[[Batch, torch.device], Attention] = TorchAttention
    body_rows: int = 2048
    head_logits: int = 2**26
    # Row counts are rounded up to a multiple of this, where each new shape of a matrix product costs time.
    row_multiple: int = 1


class Network:
    def __init__(self, halves: Halves, layout: Layout, capacity: int, tuning: Tuning) -> None:
        self.capacity = capacity
        self.head_rows = max(64, tuning.head_logits // layout.vocabulary)
        self._halves = halves
        self._tuning = tuning
        shape = (len(layout.windows), layout.key_heads, capacity, 2 * layout.head_width)
        self._layers = _reserve(shape, layout.dtype, halves.device).unbind()
        self._hidden = _reserve((capacity, layout.hidden_width), layout.dtype, halves.device)

    def compute(self, batch: Batch) -> None:
        """Fill the slots of the batch's rows."""
        for part in even_parts(len(batch.inputs), self._tuning.body_rows):
            self._compute(batch.take(part.start + self._rounded(part.stop - part.start)))

    def logits(self, slots: list[int]) -> Tensor:
        rounded = torch.from_numpy(np.array(slots)[self._rounded(len(slots))])
        return self._halves.head(self._hidden.index_select(0, rounded.to(self._hidden.device)))[: len(slots)]

    def _compute(self, batch: Batch) -> None:
        device = self._halves.device
        attention = self._tuning.attention(batch, device)
        layers = iter(self._layers)
        positions, slots = torch.from_numpy(np.stack([batch.positions, batch.slots])).to(device, torch.long)
        self._hidden[slots] = self._halves.body(
            batch.inputs,
            positions,
            lambda query, key, value, scoring: attention(query, key, value, next(layers), scoring),
        )

    def _rounded(self, count: int) -> np.ndarray:
        """Return the indices of `count` rows. A large count is padded to the multiple with its last row."""
        multiple = self._tuning.row_multiple
        padding = -count % multiple if count > 4 * multiple else 0
        return np.minimum(np.arange(count + padding), count - 1)


def _reserve(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Allocate a tensor without touching it, so that on the CPU it is not resident until it is used."""
    if device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    # numpy asks for huge pages, which scattered reads need, but does not align to a cache line.
    size = math.prod(shape) * dtype.itemsize
    memory = torch.from_numpy(np.empty(size + 64, np.uint8))
    start = -memory.data_ptr() % 64
    return memory[start : start + size].view(dtype).view(shape)
