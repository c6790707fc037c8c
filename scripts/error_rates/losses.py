"""Tokenizes examples and computes their losses, for training and for the proofs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence

from scripts.error_rates.rendering import Example


class Encoded(NamedTuple):
    tokens: list[int]
    trained: list[bool]


def encode(tokenizer: Any, examples: Sequence[Example]) -> list[Encoded]:
    batch = tokenizer([prompt + answer for prompt, answer in examples], return_offsets_mapping=True)
    return [
        Encoded([*tokens, tokenizer.eos_token_id], [end > len(example.prompt) for _, end in spans] + [True])
        for example, tokens, spans in zip(examples, batch.input_ids, batch.offset_mapping, strict=True)
    ]


def token_losses(model: Any, batch: Sequence[Encoded]) -> tuple[torch.Tensor, ...]:
    """Return the losses of each example's trained tokens. No other position gets logits."""
    tokens = pad_sequence([torch.tensor(example.tokens) for example in batch], batch_first=True)
    trained = pad_sequence([torch.tensor(example.trained[1:]) for example in batch], batch_first=True)
    # The padding is on the right, so causal attention needs no mask.
    hidden = model.base_model(input_ids=tokens[:, :-1], use_cache=False).last_hidden_state
    logits = model.get_output_embeddings()(hidden[trained])
    losses = torch.nn.functional.cross_entropy(logits, tokens[:, 1:][trained], reduction="none")
    return losses.split(trained.sum(1).tolist())
