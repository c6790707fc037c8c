import math
from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Clue, Completion, Oracle
from leakbench_plugins.attacks.membership.scoring import ScoringTest, mean_of_lowest, scored
from leakbench_plugins.attacks.membership.signals import LEAST_LOSS, error_zone, gains, window_votes
from leakbench_plugins.attacks.min_k import MinK


@dataclass(frozen=True)
class Combined(ScoringTest):
    """Membership by the sum of Min-K%'s logarithm, the error zone's score and the windows' votes."""

    name = "combined"
    needs_base = True

    def scores(self, answers: Sequence[Completion], clues: Sequence[Clue], oracle: Oracle) -> list[float]:
        return list(map(combined_score, answers, scored(clues, oracle.base)))


def combined_score(answer: Completion, plain: Completion) -> float:
    """A logistic regression on a shadow victim gave the parts about equal weights."""
    worst, own = max(-mean_of_lowest(answer.logprobs, MinK.k), LEAST_LOSS), gains(answer, plain)
    return -math.log(worst) + error_zone(answer, own) + window_votes(own)
