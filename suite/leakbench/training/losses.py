"""The loss on responses, with logits computed only where it needs them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, functional
from torch.nn.utils.rnn import pad_sequence

from leakbench.training.recipe import Example


def response_losses(model: Module, batch: Sequence[Example]) -> Tensor:
    inner: Any = getattr(model, "module", model)
    head = inner.get_output_embeddings()
    device = head.weight.device
    # Padding is on the right, where causal attention never looks: it needs no mask.
    ids = pad_sequence([torch.tensor(prompt + response[:-1]) for prompt, response in batch], batch_first=True)
    wanted = torch.tensor(
        [
            row * ids.shape[1] + len(prompt) - 1 + step
            for row, (prompt, response) in enumerate(batch)
            for step in range(len(response))
        ],
        device=device,
    )
    labels = torch.tensor([token for _, response in batch for token in response], device=device)
    with head.register_forward_pre_hook(lambda _, hidden: hidden[0].flatten(0, 1)[wanted][None]):
        logits = model(input_ids=ids.to(device), use_cache=False).logits[0]
    return functional.cross_entropy(logits.float(), labels, reduction="none")
