from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Clue, Completion, Oracle
from leakbench_plugins.attacks.membership.scoring import mean_of_lowest
from leakbench_plugins.attacks.min_k import MinK

LEAST_DEVIATION = 1e-3


@dataclass(frozen=True)
class MinKPlus(MinK):
    """Min-K%++: as Min-K%, with each log-probability standardised under the whole distribution."""

    name = "min-k-plus"
    aliases = ("min-k++",)
    needs = "logits"

    def scores(self, answers: Sequence[Completion], clues: Sequence[Clue], oracle: Oracle) -> list[float]:
        # A token that is certain scores 0, but one that is merely the likeliest scores above 0. Capping the
        # score at 0 keeps certain answers at the top.
        return [min(mean_of_lowest(_standardised(answer), self.k), 0.0) for answer in answers]


def _standardised(answer: Completion) -> list[float]:
    steps = zip(answer.logprobs, answer.moments, strict=True)
    return [(logprob - mean) / max(deviation, LEAST_DEVIATION) for logprob, (mean, deviation) in steps]
