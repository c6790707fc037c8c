"""Samples with a temperature and a nucleus. A row's random draws do not depend on the other rows."""

import math

import torch
from torch import Tensor

from leakbench.engine.draws import Stream, uniform
from leakbench.engine.jobs import Job

SHORTLIST = 256  # Most nuclei are smaller than this, so the whole vocabulary seldom needs sorting.


def sample(logits: Tensor, jobs: list[Job], positions: list[int]) -> Tensor:
    """Sample one token for each row.

    Tokens run an exponential race, first in blocks and then within the winning block, so a row needs few
    draws. Inverting a cumulative sum would let rounding noise, and so the batch, change the token.
    """
    logits = logits.float()
    temperatures = logits.new_tensor([job.temperature for job in jobs]).clamp_(min=1e-30)
    weights = (logits - logits.amax(-1, keepdim=True)).div_(temperatures[:, None]).softmax(-1)
    if narrowed := [row for row, job in enumerate(jobs) if job.top_p < 1]:
        part = weights[narrowed]
        floor = _nucleus_floor(part, logits.new_tensor([jobs[row].top_p for row in narrowed]))
        weights[narrowed] = part.masked_fill_(part < floor, 0)

    rows, vocabulary = weights.shape
    side = math.isqrt(vocabulary - 1) + 1
    blocks = torch.nn.functional.pad(weights, (0, side * side - vocabulary)).view(rows, side, side)
    draws = uniform([job.seed for job in jobs], positions, Stream.SAMPLING, 2 * side)
    waits = torch.from_numpy(draws).to(logits.device).log_().neg_()
    block = (blocks.sum(-1) / waits[:, :side]).argmax(-1)
    inside = blocks[torch.arange(rows, device=logits.device), block]
    return block * side + (inside / waits[:, side:]).argmax(-1)


def _nucleus_floor(probabilities: Tensor, top_p: Tensor, count: int = SHORTLIST) -> Tensor:
    """Return the lowest probability in each row's nucleus, in the shape [rows, 1].

    The nucleus is the smallest set of tokens whose probabilities add up to `top_p`.
    """
    vocabulary = probabilities.shape[1]
    count = min(count, vocabulary)
    likeliest = probabilities.topk(count).values
    needed = (likeliest.cumsum(-1) < top_p[:, None]).sum(-1)
    floor = likeliest.gather(1, needed.clamp(max=count - 1)[:, None])
    if count < vocabulary and (wide := needed == count).any():
        floor[wide] = _nucleus_floor(probabilities[wide], top_p[wide], count * 16)
    return floor
