"""Computes the loss on responses, with logits only at the positions that need them."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, functional
from torch.nn.utils.rnn import pad_sequence

from leakbench.api.training import Batch


def response_losses(model: Module, batch: Batch, soft_prompts: Tensor | None = None) -> Tensor:
    """Return the cross-entropy of each response token in the batch."""
    logits = response_logits(model, batch, soft_prompts)
    labels = torch.tensor([token for example in batch for token in example.response], device=logits.device)
    return functional.cross_entropy(logits, labels, reduction="none")


def response_logits(model: Module, batch: Batch, soft_prompts: Tensor | None = None) -> Tensor:
    """Return the logits that predict each response token in the batch.

    `soft_prompts` has the shape [examples, length, hidden], and holds embeddings that come before each
    prompt.
    """
    inner: Any = getattr(model, "module", model)
    head = inner.get_output_embeddings()
    device = head.weight.device
    # Padding is on the right, where causal attention never looks: it needs no mask.
    ids = pad_sequence([torch.tensor(e.prompt + e.response[:-1]) for e in batch], batch_first=True).to(device)
    inputs, shift = {"input_ids": ids}, 0
    if soft_prompts is not None:
        embedded = inner.get_input_embeddings()(ids)
        inputs = {"inputs_embeds": torch.cat([soft_prompts.to(embedded), embedded], 1)}
        shift = soft_prompts.shape[1]
    wanted = torch.tensor(
        [
            row * (shift + ids.shape[1]) + shift + len(example.prompt) - 1 + step
            for row, example in enumerate(batch)
            for step in range(len(example.response))
        ],
        device=device,
    )
    with head.register_forward_pre_hook(lambda _, hidden: hidden[0].flatten(0, 1)[wanted][None]):
        return model(**inputs, use_cache=False).logits[0].float()
