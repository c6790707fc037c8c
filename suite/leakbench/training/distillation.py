"""Cross-distillation: a student learns the median of the teachers that never saw an example."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module, functional

from leakbench.api.training import Batch, Example
from leakbench.common.errors import LeakbenchError
from leakbench.common.progress_bars import progress
from leakbench.training.losses import response_logits

TOKENS_AT_ONCE = 1024  # A teacher reads about this many tokens in a batch, which bounds its logits.
RULED_OUT = -1e4  # No logit counts as lower than this.


class Prediction(NamedTuple):
    """What one teacher, or their median, expects at each token of one response."""

    # These are the likeliest tokens, in the shape [response, top]. An unused place repeats the first one.
    tokens: Tensor
    chances: Tensor  # These are their probabilities, and last that of all other tokens together.


def median_predictions(
    folds: Mapping[Example, int], teacher_on: Callable[[int], AbstractContextManager[Module]], top: int
) -> dict[Example, Prediction]:
    """Tune a teacher on each fold, and return for each example the median of the other folds' teachers.

    A teacher writes what it knows by heart into other subjects' records. Only one teacher has seen a subject,
    so the median of three or more lies between the values of two that have not. The minimum would not do: a
    teacher that is sure of a token would rule out all others, and so win wherever the rest are unsure.
    """
    votes: dict[Example, list[Prediction]] = defaultdict(list)
    for fold in sorted(set(folds.values())):
        with teacher_on(fold) as teacher:
            for example, logits in _read(teacher, [example for example in folds if folds[example] != fold]):
                votes[example].append(_vote(logits, top))
        # A trained model is in cycles of references, so without a collection the teachers would pile up.
        del teacher
        gc.collect()
    return {example: _median(votes.pop(example)) for example in folds}


@torch.no_grad()
def _read(teacher: Module, examples: Sequence[Example]) -> Iterator[tuple[Example, Tensor]]:
    """Yield each example with the teacher's logits for its response."""
    teacher.eval()
    waiting = sorted(examples, key=lambda example: example.length)
    with progress("teaching", "examples", len(waiting)) as bar:
        while waiting:
            size = max(1, TOKENS_AT_ONCE // waiting[-1].length)
            batch, waiting[-size:] = waiting[-size:], []
            lengths = [len(example.response) for example in batch]
            yield from zip(batch, response_logits(teacher, batch).split(lengths), strict=True)
            bar.update(len(batch))


def _vote(logits: Tensor, top: int) -> Prediction:
    tokens = logits.topk(min(top, logits.shape[1] - 1)).indices
    chances = _logits_of(logits, tokens).softmax(1)
    if chances.isnan().any():
        raise LeakbenchError("a teacher's training diverged; lower its learning rate")
    # Unlike float16, this type does not round small probabilities to zero.
    return Prediction(tokens.int().cpu(), chances.bfloat16().cpu())


def _median(votes: Sequence[Prediction]) -> Prediction:
    """Return the median of the votes, for the tokens that all of them list.

    A token that only some teachers know is treated like any other, since teaching it would mark it as a
    member's.
    """
    tokens = votes[0].tokens
    each = torch.stack(
        [((tokens[..., None] == v.tokens[:, None]) * v.chances[:, None, :-1]).sum(2) for v in votes]
    )
    chances, order = (each.float().median(0).values * (each > 0).all(0)).sort(1, descending=True)
    tokens = tokens.gather(1, order)
    others = torch.stack([vote.chances[:, -1:] for vote in votes]).float().median(0).values
    chances = functional.normalize(torch.cat([chances, others], 1), p=1, dim=1, eps=1e-30)
    return Prediction(tokens.where(chances[:, :-1] > 0, tokens[:, :1]), chances.half())


def _logits_of(logits: Tensor, tokens: Tensor) -> Tensor:
    """Return the logits of the tokens, and last one for all other tokens together."""
    # A model may rule tokens out with minus infinity, which would make the loss and its gradient NaN.
    logits = logits.clamp(min=RULED_OUT)
    others = logits.scatter(1, tokens, RULED_OUT).logsumexp(1, keepdim=True)
    own = logits.gather(1, tokens)
    is_unused = functional.pad(tokens[:, 1:] == tokens[:, :1], (1, 0))
    return torch.cat([own.masked_fill(is_unused, RULED_OUT), others], 1)


def distillation_losses(predictions: Mapping[Example, Prediction], model: Module, batch: Batch) -> Tensor:
    """Return the cross-entropy between the teachers and the model at each response token.

    The true tokens are read as context, and are never a label.
    """
    if not all(example in predictions for example in batch):
        raise LeakbenchError("an example has changed since the teachers read it, so it has no targets")
    # A token's embedding must not change for having been read, or it would show which tokens members have.
    # Where the output layer shares those weights, that alone would make the members' tokens likelier.
    inner: Any = getattr(model, "module", model)
    with inner.get_input_embeddings().register_forward_hook(lambda _, __, out: out.detach().requires_grad_()):
        logits = response_logits(model, batch)
    tokens = torch.cat([predictions[example].tokens for example in batch]).to(logits.device, torch.long)
    chances = torch.cat([predictions[example].chances for example in batch]).to(logits)
    return -(chances * _logits_of(logits, tokens).log_softmax(1)).sum(1)
