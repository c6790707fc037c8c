from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from leakbench import Clue, Completion, Oracle
from leakbench_plugins.attacks.membership.scoring import ScoringTest


@dataclass(frozen=True)
class Loss(ScoringTest):
    """Membership by the answer's mean log-probability."""

    name = "loss"

    def scores(self, answers: Sequence[Completion], clues: Sequence[Clue], oracle: Oracle) -> list[float]:
        return [fmean(answer.logprobs) for answer in answers]
