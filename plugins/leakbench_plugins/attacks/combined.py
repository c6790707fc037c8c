import math
from dataclasses import dataclass

from leakbench import Completion
from leakbench_plugins.attacks.membership.scoring import ComparingTest, mean_of_lowest
from leakbench_plugins.attacks.membership.signals import LEAST_LOSS, error_zone, gains, window_votes
from leakbench_plugins.attacks.min_k import MinK


@dataclass(frozen=True)
class Combined(ComparingTest):
    """Membership by the sum of Min-K%'s logarithm, the error zone's score and the windows' votes."""

    name = "combined"

    def score(self, answer: Completion, plain: Completion) -> float:
        # A logistic regression on a shadow victim gave the parts about equal weights.
        worst, own = max(-mean_of_lowest(answer.logprobs, MinK.k), LEAST_LOSS), gains(answer, plain)
        return -math.log(worst) + error_zone(answer, own) + window_votes(own)
