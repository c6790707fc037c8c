"""Finds each row's likeliest tokens and its log-sum-exp while the row is in the processor's cache."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from leakbench.engine import choice
from leakbench.engine.cpu.jit import follow_torch, kernel, routine
from leakbench.engine.cpu.memory import ELEMENTS, load, pointer, shifted, zeros
from leakbench.engine.cpu.vectors import exp, largest, maximum, total

SPAN = 64
MOST_TOP = 128  # The kernel uses insertion sort, which is slow for a longer list.


def rank(logits: Tensor, top: int) -> choice.Ranking:
    rows, vocabulary = logits.shape
    if top > min(MOST_TOP, vocabulary) or logits.dtype not in ELEMENTS:
        return choice.rank(logits, top)
    logits = logits.contiguous()
    ids = np.empty((rows, max(top, 1)), np.int64)
    best = np.empty(ids.shape, np.float32)
    offsets = np.empty(rows, np.float32)
    follow_torch()
    _rank(logits.data_ptr(), ELEMENTS[logits.dtype], vocabulary, top > 0, ids, best, offsets)
    return choice.Ranking(torch.from_numpy(ids), torch.from_numpy(offsets))


@kernel
def _rank(
    address: int, element: Any, vocabulary: int, normalise: bool, ids: Any, best: Any, offsets: Any
) -> None:
    for row in prange(len(ids)):
        logits = shifted(pointer(address, element), np.int64(row) * vocabulary)
        peak = _select(logits, vocabulary, ids[row], best[row])
        offsets[row] = peak + np.log(_mass(logits, vocabulary, peak)) if normalise else peak


@routine
def _select(logits: Any, vocabulary: int, ids: Any, best: Any) -> Any:
    """Fill `ids` and `best`, with the lower id first among equals. Return the largest logit, or NaN."""
    count = len(ids)
    witness = zeros(SPAN)  # A sum is NaN if any of its terms is, whereas a maximum need not be.
    has_nan = False
    for first in range(0, vocabulary, SPAN):
        if count <= first <= vocabulary - SPAN:
            span = load(logits, first, SPAN)
            witness = witness + maximum(span, 0)
            if not largest(span) > best[count - 1]:
                continue
        for token in range(first, min(first + SPAN, vocabulary)):
            logit = total(load(logits, token, 1))
            has_nan |= np.isnan(logit)
            if token < count or logit > best[count - 1]:
                place = min(token, count - 1)
                while place and logit > best[place - 1]:
                    best[place], ids[place] = best[place - 1], ids[place - 1]
                    place -= 1
                best[place], ids[place] = logit, token
    return np.float32(np.nan) if has_nan or np.isnan(total(witness)) else best[0]


@routine
def _mass(logits: Any, vocabulary: int, peak: Any) -> Any:
    whole = vocabulary - vocabulary % SPAN
    masses = zeros(SPAN)
    for first in range(0, whole, SPAN):
        masses = masses + exp(load(logits, first, SPAN) - peak)
    mass = total(masses)
    for token in range(whole, vocabulary):
        mass += total(exp(load(logits, token, 1) - peak))
    return mass
