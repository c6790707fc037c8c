"""What the victim's log-probabilities for one answer say about its membership, beside another model's."""

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean

from leakbench import Completion

LEAST_LOSS = 1e-6
WINDOWS = (2, 3, 4, 6, 9, 13, 18, 25, 32, 40)  # These are in tokens, and grow about geometrically.


def gains(answer: Completion, plain: Completion) -> list[float]:
    """Return how much likelier each of the answer's tokens is to the victim than to the base."""
    theirs = plain.logprobs
    if [token.text for token in plain.tokens] != [token.text for token in answer.tokens]:
        import numpy as np

        # Another tokenizer cuts the text elsewhere, so its loss is divided by characters.
        totals = np.interp(_ends(answer), _ends(plain), [0, *accumulate(theirs)])
        theirs = np.diff(totals).tolist()
    return [ours - other for ours, other in zip(answer.logprobs, theirs, strict=True)]


def _ends(answer: Completion) -> list[float]:
    ends = [0, *accumulate(max(len(token.text), 1) for token in answer.tokens)]
    return [end / max(ends[-1], 1) for end in ends]


def error_zone(answer: Completion, gains: Sequence[float]) -> float:
    """Return the share of the movement that is upward, at the tokens that the victim predicts wrongly."""
    steps = zip(answer.tokens, answer.top, gains, strict=True)
    moves = [gain for token, top, gain in steps if top[0][0].id != token.id]
    total = sum(map(abs, moves))
    return sum(max(move, 0) for move in moves) / total if total else 1.0


def window_votes(gains: Sequence[float]) -> float:
    """Return the share of the windows in which the victim beats the base, averaged over their sizes."""
    totals = [0, *accumulate(gains)]
    sizes = [size for size in WINDOWS if size <= len(gains)] or [len(gains)]
    return fmean(
        fmean(end > start for start, end in zip(totals, totals[size:], strict=False)) for size in sizes
    )


def amplified_gain(answer: Completion, amplified: Completion) -> float:
    """Return what amplifying the weights takes off the loss, over the spread that chance would give that."""
    loss = max(-sum(answer.logprobs), LEAST_LOSS)
    return (loss + sum(amplified.logprobs)) / math.sqrt(max(loss, 1))
