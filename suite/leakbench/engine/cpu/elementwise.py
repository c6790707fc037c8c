"""Fuses steps that transformers writes as many small operations, each into one pass over memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

from leakbench.engine.cpu.jit import kernel
from leakbench.engine.cpu.memory import ELEMENTS, load, pointer, store, zeros
from leakbench.engine.cpu.vectors import LANES, total

Rotary = Callable[..., tuple[Tensor, Tensor]]


class RootMeanSquareNorm(nn.Module):
    """RMS normalisation by a compiled kernel. The width must be a multiple of `LANES`."""

    def __init__(self, gains: Tensor, epsilon: float) -> None:
        super().__init__()
        self._gains = gains.detach().float().clone()
        self._width = len(gains)
        self._epsilon = float(epsilon)

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.shape[-1] != self._width:
            raise ValueError("The input is not as wide as the norm.")
        inputs = inputs.contiguous()
        output = torch.empty_like(inputs)
        addresses = inputs.data_ptr(), self._gains.data_ptr(), output.data_ptr()
        rows = inputs.numel() // self._width
        _normalise(*addresses, ELEMENTS[inputs.dtype], rows, self._width, self._epsilon)
        return output


@kernel
def _normalise(inputs: int, gains: int, output: int, element: Any, rows: int, width: int, eps: float) -> None:
    for row in prange(rows):
        source, target = pointer(inputs, element), pointer(output, element)
        start = np.int64(row) * width
        squares = zeros(LANES)
        for column in range(0, width, LANES):
            values = load(source, start + column, LANES)
            squares = squares + values * values
        scale = 1 / np.sqrt(total(squares) / width + eps)
        for column in range(0, width, LANES):
            gain = load(pointer(gains, np.float32(0)), column, LANES)
            store(target, start + column, load(source, start + column, LANES) * scale * gain)


def fused_rotary(original: Rotary) -> Rotary:
    """Return a fused rotary embedding that pairs the two halves of each head.

    Calls that the kernel does not support go to `original`.
    """

    def rotate(query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, *more: Any, **named: Any) -> Any:
        if more or named or not (_rotatable(query, cos, sin) and _rotatable(key, cos, sin)):
            return original(query, key, cos, sin, *more, **named)
        return _rotated(query, cos, sin), _rotated(key, cos, sin)

    return rotate


def _rotatable(states: Tensor, cos: Tensor, sin: Tensor) -> bool:
    shape = states.shape
    return (
        len(shape) == 4
        and cos.shape == sin.shape == (1, shape[2], shape[3])
        and shape[3] % (2 * LANES) == 0
        and shape[0] == states.stride(3) == 1
        and states.dtype == cos.dtype == sin.dtype
        and cos.is_contiguous()
        and sin.is_contiguous()
    )


def _rotated(states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    _, heads, rows, width = states.shape
    _, head_stride, row_stride, _ = states.stride()
    output = states.new_empty_strided(states.shape, (rows * heads * width, width, heads * width, 1))
    addresses = states.data_ptr(), cos.data_ptr(), sin.data_ptr(), output.data_ptr()
    _rotate(*addresses, ELEMENTS[states.dtype], heads, rows, width, head_stride, row_stride)
    return output


@kernel
def _rotate(
    states: int,
    cos: int,
    sin: int,
    output: int,
    element: Any,
    heads: int,
    rows: int,
    width: int,
    head_stride: int,
    row_stride: int,
) -> None:
    half = width // 2
    for unsigned_row in prange(rows):
        row = np.int64(unsigned_row)
        source, target = pointer(states, element), pointer(output, element)
        cosines, sines = pointer(cos, element), pointer(sin, element)
        for column in range(0, half, LANES):
            angle = row * width + column
            low_cos, high_cos = load(cosines, angle, LANES), load(cosines, angle + half, LANES)
            low_sin, high_sin = load(sines, angle, LANES), load(sines, angle + half, LANES)
            for head in range(heads):
                read = row * row_stride + head * head_stride + column
                write = (row * heads + head) * width + column
                low, high = load(source, read, LANES), load(source, read + half, LANES)
                store(target, write, low * low_cos - high * low_sin)
                store(target, write + half, high * high_cos + low * high_sin)
