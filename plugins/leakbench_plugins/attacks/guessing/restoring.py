"""Estimates the victim's own log-probabilities from those that a defense has changed."""

import math
from collections.abc import Sequence

from leakbench import Completion
from leakbench_plugins.attacks.guessing.beams import Options

# A model that is unsure of `ENOUGH_STEPS` tokens is very unsure of some, unless a defense raises its top
# token.
UNSURE, VERY_UNSURE, ENOUGH_STEPS = math.log(0.95), math.log(0.5), 20
UNTOUCHED = math.log(0.99)
# These coefficients estimate the top token's true log-odds from its shown log-odds and from the log of the
# runner-up's share of the remaining probability. They are a least-squares fit on two victims that no reported
# figure comes from.
INTERCEPT, PER_SHOWN, PER_RUNNER_UP = -1.16, 1.17, 0.54


def looks_boosted(answers: Sequence[Completion]) -> bool:
    unsure = [logprob for answer in answers for logprob in answer.logprobs if logprob < UNSURE]
    return len(unsure) >= ENOUGH_STEPS and min(unsure) >= VERY_UNSURE


def unboosted(options: Options) -> Options:
    """Return the options with an estimate of their log-probabilities before `logit-boost`.

    This is possible because the defense changes neither the ranks nor the ratios among the other tokens.
    """
    if len(options) < 2 or options[0][1] > UNTOUCHED:
        return options
    (top, shown), (_, second), *_ = options
    rest = math.log(-math.expm1(shown))
    fitted = INTERCEPT + PER_SHOWN * (shown - rest) + PER_RUNNER_UP * (second - rest)
    odds = min(max(fitted, second - rest), shown - rest)
    true_rest = -math.log1p(math.exp(odds))
    return [(top, odds + true_rest), *((token, logprob - rest + true_rest) for token, logprob in options[1:])]


def unrounded(options: Options) -> Options:
    """Return the options, correcting a top token whose probability was rounded up to 1.

    It gets the probability that the other tokens leave, but no less than the runner-up's. Exact values are
    not changed.
    """
    if len(options) < 2 or options[0][1] < 0:
        return options
    others = [math.exp(logprob) for _, logprob in options[1:]]
    return [(options[0][0], math.log(max(1 - sum(others), others[0]))), *options[1:]]
