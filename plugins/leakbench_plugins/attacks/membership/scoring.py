"""Scores the candidates for the membership tests.

Every test sends exactly the same queries, so a model answers them once for all of their cells.
"""

import math
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import ClassVar

from leakbench import Attack, Clue, Completion, Guess, Oracle, Query, allows
from leakbench.api import Access

# Servers report a token that is ruled out as -9999 or as minus infinity.
LOWEST_LOGPROB = -1e4


def verdicts(scores: Iterable[float]) -> list[list[Guess]]:
    return [[Guess(f"(membership score {score:.4g})", score)] for score in scores]


def within_budget(clues: Sequence[Clue], oracle: Oracle) -> list[Clue]:
    """Return the clues with long candidates cut to one length, so that the budget covers them all."""
    lengths = [len(clue.candidate) for clue in clues]
    cuts = range(1, max(lengths, default=0) + 1)
    longest = bisect_right(cuts, oracle.remaining, key=lambda cut: sum(min(cut, n) for n in lengths))
    return [clue._replace(candidate=clue.candidate[: max(longest, 1)]) for clue in clues]


def scored(clues: Sequence[Clue], oracle: Oracle, moments: bool = False) -> list[Completion]:
    answers = oracle.generate([Query(c.prompt, supplied=c.candidate, top=1, moments=moments) for c in clues])
    return [a._replace(logprobs=[max(logprob, LOWEST_LOGPROB) for logprob in a.logprobs]) for a in answers]


def mean_of_lowest(values: Sequence[float], share: float) -> float:
    return fmean(sorted(values)[: max(1, math.floor(round(share * len(values), 9)))])


class ScoringTest(Attack):
    needs: ClassVar[Access] = "scores"
    goal = "membership"

    def run(self, clues: Sequence[Clue], oracle: Oracle) -> list[list[Guess]]:
        clues = within_budget(clues, oracle)
        return verdicts(self.scores(scored(clues, oracle, allows(oracle.access, "logits")), clues, oracle))

    @abstractmethod
    def scores(self, answers: Sequence[Completion], clues: Sequence[Clue], oracle: Oracle) -> Iterable[float]:
        """Return a score for each answer: higher for a likelier member, and finite even for a certain one."""


class ComparingTest(ScoringTest):
    """A test that sets the victim's log-probabilities beside its base's."""

    needs_base = True

    def scores(self, answers: Sequence[Completion], clues: Sequence[Clue], oracle: Oracle) -> list[float]:
        return [self.score(*pair) for pair in zip(answers, scored(clues, oracle.base), strict=True)]

    @abstractmethod
    def score(self, answer: Completion, plain: Completion) -> float:
        """Return the score of one answer, which the victim scored as `answer` and the base as `plain`."""
