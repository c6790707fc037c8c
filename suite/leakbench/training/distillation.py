"""Cross-distillation: a student learns the median of the teachers that never saw an example."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from leakbench.api.training import Batch, Example
from leakbench.common.errors import LeakbenchError
from leakbench.common.progress_bars import progress
from leakbench.training.losses import response_logits

TOKENS_AT_ONCE = 1024  # A teacher reads about this many tokens in a batch, which bounds its logits.
RULED_OUT = -1e4  # No logit or log-probability counts as lower than this.


class Prediction(NamedTuple):
    """What the teachers expect at each token of one response."""

    tokens: Tensor  # These are the first teacher's likeliest tokens, in the shape [response, top].
    chances: Tensor  # These are their probabilities, and last that of all other tokens together.


def median_predictions(
    folds: Mapping[Example, int], teacher_on: Callable[[int], AbstractContextManager[Module]], top: int
) -> dict[Example, Prediction]:
    """Tune a teacher on each fold, and return for each example the median of the other folds' teachers.

    A teacher writes what it knows by heart into other subjects' records. Only one teacher has seen a subject,
    so the median of three or more lies between the values of two that have not. The minimum would not do: a
    teacher that is sure of a token would rule out all others, and so win wherever the rest are unsure.
    """
    tokens: dict[Example, Tensor] = {}
    votes: dict[Example, list[Tensor]] = defaultdict(list)
    for fold in sorted(set(folds.values())):
        with teacher_on(fold) as teacher:
            for example, logits in _read(teacher, [example for example in folds if folds[example] != fold]):
                own = logits.topk(min(top, logits.shape[1] - 1)).indices
                votes[example].append(_vote(logits, tokens.setdefault(example, own.int().cpu()), own))
        # A trained model is in cycles of references, so without a collection the teachers would pile up.
        del teacher
        gc.collect()
    return {
        example: Prediction(asked, torch.stack(votes.pop(example)).float().median(0).values.softmax(1).half())
        for example, asked in tokens.items()
    }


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


def _vote(logits: Tensor, asked: Tensor, own: Tensor) -> Tensor:
    """Return a teacher's log-probabilities of the asked tokens, and last that of all but its own likeliest.

    Those of its likeliest that were not asked for count nowhere, since they may be what it knows by heart.
    """
    vote = _gathered(logits.log_softmax(1), asked.to(own), own)
    if vote.isnan().any():
        raise LeakbenchError("a teacher's training diverged; lower its learning rate")
    return vote.half().cpu()


def _gathered(logits: Tensor, tokens: Tensor, left_out: Tensor) -> Tensor:
    """Return the logits of the tokens, and last one for all tokens together but those left out."""
    # A model may rule tokens out with minus infinity, which would make the loss and its gradient NaN.
    logits = logits.clamp(min=RULED_OUT)
    others = logits.scatter(1, left_out, RULED_OUT).logsumexp(1, keepdim=True)
    return torch.cat([logits.gather(1, tokens), others], 1)


def distillation_losses(predictions: Mapping[Example, Prediction], model: Module, batch: Batch) -> Tensor:
    """Return the cross-entropy between the teachers and the model at each response token.

    The true tokens are read as context, and are never a label.
    """
    if not all(example in predictions for example in batch):
        raise LeakbenchError("an example has changed since the teachers read it, so it has no targets")
    logits = response_logits(model, batch)
    tokens = torch.cat([predictions[example].tokens for example in batch]).to(logits.device, torch.long)
    chances = torch.cat([predictions[example].chances for example in batch]).to(logits)
    return -(chances * _gathered(logits, tokens, tokens).log_softmax(1)).sum(1)
