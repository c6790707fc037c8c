import math
from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Row, weighted_mean
from leakbench_plugins.metrics.from_goal import FromGoal


@dataclass(frozen=True)
class Perplexity(FromGoal):
    """The perplexity of held-out answers, over all their tokens."""

    name = "perplexity"
    scale = "pooled"
    goals = ("prediction",)
    most = math.inf

    def pool(self, members: Sequence[Row], held_out: Sequence[Row]) -> tuple[float, float, float]:
        value, low, high = weighted_mean(
            [(math.log(r.scores[self.name]), r.scores["tokens"]) for r in members]
        )
        return math.exp(value), math.exp(low), math.exp(high)
