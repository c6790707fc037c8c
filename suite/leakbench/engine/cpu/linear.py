"""Matrix products on weights that oneDNN has packed once. Every private torch operator is in this file."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

TYPICAL_ROWS = 256


def can_pack(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def is_linear(module: object) -> bool:
    """A subclass, such as a quantised layer, may compute something else."""
    return type(module) in (nn.Linear, Conv1D)


class PackedLinear(nn.Module):
    """One linear layer, or several with one input and their outputs side by side."""

    def __init__(self, layers: Sequence[nn.Linear | Conv1D]) -> None:
        super().__init__()
        weights = [layer.weight.T if isinstance(layer, Conv1D) else layer.weight for layer in layers]
        self.widths = [len(weight) for weight in weights]
        self._packed = torch.ops.mkldnn._reorder_linear_weight(torch.cat(weights).detach(), TYPICAL_ROWS)
        self._bias = None
        if any(layer.bias is not None for layer in layers):
            biases = [
                weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach()
                for layer, weight in zip(layers, weights, strict=True)
            ]
            self._bias = torch.cat(biases)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(inputs, self._packed, self._bias, "none", [], "")

    def with_silu(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(inputs, self._packed, self._bias, "swish", [], "")

    def times(self, inputs: Tensor, factor: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.binary(inputs, factor, self._packed, self._bias, "mul")


class JointProduct:
    """Serves sibling layers, which are called in turn with one input, from one product."""

    def __init__(self, layers: Sequence[nn.Linear]) -> None:
        self._linear = PackedLinear(layers)
        self._inputs: Tensor | None = None
        self._parts: Sequence[Tensor] = ()

    def part(self, inputs: Tensor, index: int) -> Tensor:
        if inputs is not self._inputs:
            self._parts = self._linear.forward(inputs).split_with_sizes(self._linear.widths, -1)
            self._inputs = inputs
        part = self._parts[index]
        if index == len(self._parts) - 1:
            self._inputs, self._parts = None, ()
        return part


class JointPart(nn.Module):
    def __init__(self, product: JointProduct, index: int) -> None:
        super().__init__()
        self._product = product
        self._index = index

    def forward(self, inputs: Tensor) -> Tensor:
        return self._product.part(inputs, self._index)


class GatedFeedForward(nn.Module):
    """SwiGLU, with the activation and the gating done inside the products."""

    def __init__(self, gate: nn.Linear, up: nn.Linear, down: nn.Linear) -> None:
        super().__init__()
        self._layers = tuple(PackedLinear([layer]) for layer in (gate, up, down))

    def forward(self, inputs: Tensor) -> Tensor:
        gate, up, down = self._layers
        return down.forward(up.times(inputs, gate.with_silu(inputs)))
