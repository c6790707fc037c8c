"""A training run before its first step: what a victim sets up, and a training defense may change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module
    from torch.optim import Optimizer


class Example(NamedTuple):
    prompt: tuple[int, ...]
    response: tuple[int, ...]  # with the token that ends it
    owner: int = 0  # whose privacy is at stake: its record, or in the mail service its user

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.response)


Batch = Sequence[Example]


@dataclass
class Training:
    model: "Module"
    optimizer: "Optimizer"
    losses: Callable[["Module", Batch], "Tensor"]  # each response token's, the examples' end to end
    epochs: list[list[Batch]]
    validation: list[Batch]
    seed: int
    warmup: float = 0.0  # the share of steps over which the learning rate rises
    keep_best: bool = False  # end with the weights of the lowest validation loss
    patience: int | None = None  # stop after so many epochs without a lower one
    # Fills each parameter's `grad` for one batch, in place of the backward pass of its mean loss.
    gradients: Callable[["Module", Batch], None] | None = None
    facts: dict[str, float] = field(default_factory=dict)  # reported with each result, as `epsilon` is
