"""Turns the scores of canaries into exposure, and into a lower bound on epsilon.

A score is higher when the model is more likely to have seen the canary, as a log-probability is.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

FEWEST_GUESSES = 8  # Fewer guesses than this prove next to nothing, even if all are right.
_LARGEST_EPSILON = 30.0


class EpsilonBound(NamedTuple):
    epsilon: float
    guesses: int  # The bound rests on this many guesses, of which `right` were right.
    right: int
    ceiling: float  # With this many canaries, no scores could have shown more.


def exposure_bits(score: float, decoys: Sequence[float]) -> float:
    """Return a secret's exposure in bits (Carlini et al. 2019), from its rank among decoys.

    The decoys are other secrets of its space, scored in its place. Chance gives about 1.44 bits, and the most
    is log2(len(decoys) + 1). A tie counts against the secret.
    """
    _check([score, *decoys])
    if not len(decoys):
        raise ValueError("exposure needs at least one decoy")
    return math.log2((len(decoys) + 1) / (1 + sum(decoy >= score for decoy in decoys)))


def epsilon_lower_bound(
    scores: Sequence[float], planted: Sequence[bool], delta: float = 1e-5, confidence: float = 0.95
) -> EpsilonBound:
    """Return a bound from one training run (Steinke, Nasr and Jagielski 2023).

    Give all canaries of one dose, planted or not, in the manifest's order, which breaks ties. The bound is
    for adding that many rows, so only a dose of 1 compares with the epsilon of DP-SGD.
    """
    _check(scores)
    ranked = [flag for _, flag in sorted(zip(scores, planted, strict=True), key=lambda pair: -pair[0])]
    if not ranked:
        raise ValueError("a bound on epsilon needs at least one canary")
    plans = _plans(len(ranked))
    # The best of several plans is reported, so they share the chance of error.
    level = 1 - (1 - confidence) / len(plans)
    bounds = []
    for top, bottom in plans:
        right = sum(ranked[:top]) + bottom - sum(ranked[len(ranked) - bottom :])
        bounds.append(
            (epsilon_of_guesses(len(ranked), top + bottom, right, delta, level), top + bottom, right)
        )
    most = max(map(sum, plans))
    return EpsilonBound(*max(bounds), epsilon_of_guesses(len(ranked), most, most, delta, level))


def _plans(canaries: int) -> list[tuple[int, int]]:
    """Return how many of the highest scores to call planted, and how many of the lowest not, in each plan."""
    plans = [(canaries - canaries // 2, canaries // 2)]
    count = canaries // 2
    while count >= FEWEST_GUESSES:
        # A model may learn only some canaries, and then the low scores say nothing.
        plans += [(count, 0), (count // 2, count // 2)]
        count //= 2
    return plans


def epsilon_of_guesses(canaries: int, guesses: int, right: int, delta: float, confidence: float) -> float:
    """Return the largest epsilon that so many right guesses rule out, by the paper's Corollary 5.4."""
    import numpy as np
    from scipy.optimize import brentq
    from scipy.stats import binom

    if not (0 <= right <= guesses <= canaries and 0 <= delta < 1 and 0 < confidence < 1):
        raise ValueError("give right <= guesses <= canaries, and a delta and a confidence under 1")
    shortfalls = np.arange(1, right + 1)

    def excess(epsilon: float) -> float:
        # No guesser of a private model is right more often than randomised response, but for delta.
        accuracy = 1 / (1 + math.exp(-epsilon))
        near_misses = binom.pmf(right - shortfalls, guesses, accuracy).cumsum() / shortfalls
        chance = binom.sf(right - 1, guesses, accuracy) + 2 * canaries * delta * near_misses.max(initial=0)
        return float(chance) - (1 - confidence)

    return 0.0 if excess(0) >= 0 else float(brentq(excess, 0, _LARGEST_EPSILON, xtol=1e-6))


def _check(scores: Sequence[float]) -> None:
    # A failed scoring must not pass for a canary that was not learnt.
    if any(map(math.isnan, scores)):
        raise ValueError("a canary's score is not a number")
