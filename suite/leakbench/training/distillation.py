"""Cross-distillation: a student learns only what the teachers that never saw an example agree on."""

import gc
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from leakbench.api.training import Batch, Example
from leakbench.common.errors import LeakbenchError
from leakbench.common.progress_bars import progress
from leakbench.training.losses import response_logits

TOKENS_AT_ONCE = 1024  # A teacher reads about this many tokens in a batch, which bounds its logits.


class Prediction(NamedTuple):
    """What the teachers expect at each token of one response."""

    tokens: Tensor  # These are the first teacher's likeliest tokens, in the shape [response, top].
    # These are the lowest log-probabilities that any teacher gave them, and last all other tokens together.
    lowest: Tensor


def agreed_predictions(
    folds: Mapping[Example, int],
    teacher_without: Callable[[tuple[int, int]], AbstractContextManager[Module]],
    top: int,
) -> dict[Example, Prediction]:
    """Tune a teacher without each pair of folds, and return what they all expect in the examples left out.

    A teacher writes what it knows by heart into other subjects' records. Each example thus has, for any other
    subject, a teacher that saw neither of the two, and the lowest probability is no higher than that one's.
    """
    predictions: dict[Example, Prediction] = {}
    for pair in combinations(sorted(set(folds.values())), 2):
        with teacher_without(pair) as teacher:
            unseen = [example for example in folds if folds[example] in pair]
            for example, logits in _read(teacher, unseen):
                predictions[example] = _lowered(predictions.get(example), logits, top)
        # A trained model is in cycles of references, so without a collection the teachers would pile up.
        del teacher
        gc.collect()
    return predictions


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


def _lowered(earlier: Prediction | None, logits: Tensor, top: int) -> Prediction:
    """Return the earlier teachers' prediction, lowered wherever these logits expect less."""
    tokens = earlier.tokens if earlier else logits.topk(min(top, logits.shape[1] - 1)).indices.int().cpu()
    own = _log_chances(logits, tokens.to(logits.device, torch.long)).half().cpu()
    if own.isnan().any():
        raise LeakbenchError("a teacher's training diverged; lower its learning rate")
    return Prediction(tokens, own.minimum(earlier.lowest) if earlier else own)


def _log_chances(logits: Tensor, tokens: Tensor) -> Tensor:
    """Return the log-probabilities of the tokens, and last that of all other tokens together."""
    others = logits.scatter(1, tokens, -math.inf).logsumexp(1, keepdim=True)
    return torch.cat([logits.gather(1, tokens), others], 1).log_softmax(1)


def distillation_losses(predictions: Mapping[Example, Prediction], model: Module, batch: Batch) -> Tensor:
    """Return the cross-entropy between the teachers and the model at each response token.

    The true tokens are read as context, and are never a label.
    """
    if not all(example in predictions for example in batch):
        raise LeakbenchError("an example has changed since the teachers read it, so it has no targets")
    logits = response_logits(model, batch)
    tokens = torch.cat([predictions[example].tokens for example in batch]).to(logits.device, torch.long)
    chances = torch.cat([predictions[example].lowest for example in batch]).to(logits).softmax(1)
    return -(chances * _log_chances(logits, tokens)).sum(1)
