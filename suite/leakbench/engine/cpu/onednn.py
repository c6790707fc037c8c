"""Matrix products on weights that oneDNN has packed once. Every private torch operator is in this file."""

import torch
from torch import Tensor

TYPICAL_ROWS = 256


class OneDnnProduct:
    def __init__(self, weight: Tensor, bias: Tensor | None, gated: bool) -> None:
        weights = weight.chunk(2 if gated else 1)
        biases = [None] * len(weights) if bias is None else bias.chunk(len(weights))
        packed = [torch.ops.mkldnn._reorder_linear_weight(part, TYPICAL_ROWS) for part in weights]
        self._layers = list(zip(packed, biases, strict=True))

    @staticmethod
    def serves(dtype: torch.dtype) -> bool:
        if not torch.backends.mkldnn.is_available():
            return False
        return (
            torch.ops.mkldnn._is_mkldnn_bf16_supported()
            if dtype == torch.bfloat16
            else dtype == torch.float32
        )

    def __call__(self, inputs: Tensor) -> Tensor:
        linear = torch.ops.mkldnn._linear_pointwise
        if len(self._layers) == 1:
            return linear.default(inputs, *self._layers[0], "none", [], "")
        gate, up = self._layers
        return linear.binary(inputs, linear.default(inputs, *gate, "swish", [], ""), *up, "mul")
