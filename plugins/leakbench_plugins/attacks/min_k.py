from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt, Le

from leakbench import Clue, Completion, Oracle
from leakbench_plugins.attacks.membership.scoring import ScoringTest, mean_of_lowest


@dataclass(frozen=True)
class MinK(ScoringTest):
    """Min-K%: membership by the mean log-probability of the answer's least likely tokens."""

    name = "min-k"

    k: Annotated[float, Gt(0), Le(1)] = 0.2  # This share of the tokens counts as the least likely.

    def scores(self, answers: Sequence[Completion], clues: Sequence[Clue], oracle: Oracle) -> list[float]:
        return [mean_of_lowest(answer.logprobs, self.k) for answer in answers]
