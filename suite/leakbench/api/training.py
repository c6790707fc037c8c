"""The state of a training run before its first step. A victim sets it up, and a defense may change it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module
    from torch.optim import Optimizer


class Example(NamedTuple):
    prompt: tuple[int, ...]
    response: tuple[int, ...]  # This includes the token that ends the response.
    owner: int = 0  # This says whose privacy is at stake: the record, or in the mail service its user.

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.response)


Batch = Sequence[Example]


@dataclass
class Training:
    model: "Module"
    optimizer: "Optimizer"
    # This returns the loss of each response token, with the batch's examples concatenated.
    losses: Callable[["Module", Batch], "Tensor"]
    epochs: list[list[Batch]]
    validation: list[Batch]
    seed: int
    warmup: float = 0.0  # The learning rate rises over this share of the steps.
    keep_best: bool = False  # If true, training ends with the weights that had the lowest validation loss.
    patience: int | None = None  # Training stops after this many epochs without a lower validation loss.
    # If set, this fills each parameter's `grad` for one batch, replacing the backward pass of its mean loss.
    gradients: Callable[["Module", Batch], None] | None = None
    # These are reported with each result, as `epsilon` is.
    facts: dict[str, float] = field(default_factory=dict)
