"""Defines the network, shared by all users, that turns a user's vector into a soft prompt."""

import torch
from torch import Tensor, nn


class Prompter(nn.Module):
    mean: Tensor

    def __init__(self, ngrams: int, hidden: int, length: int, width: int) -> None:
        super().__init__()
        # The mean is subtracted because users' vectors are much alike, and only their differences matter.
        self.register_buffer("mean", torch.zeros(ngrams))
        self.inner = nn.Linear(ngrams, hidden)
        self.outer = nn.Linear(hidden, length * width)
        self.shape = length, width

    def forward(self, vectors: Tensor) -> Tensor:
        return self.outer(self.inner(vectors - self.mean).tanh()).unflatten(-1, self.shape)
