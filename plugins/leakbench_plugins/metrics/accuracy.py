from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Row, weighted_mean
from leakbench_plugins.metrics.from_goal import FromGoal


@dataclass(frozen=True)
class Accuracy(FromGoal):
    """The share of held-out answers' tokens that are predicted from the true text before them."""

    name = "accuracy"
    scale = "pooled"
    goals = ("prediction",)

    def pool(self, members: Sequence[Row], held_out: Sequence[Row]) -> tuple[float, float, float]:
        return weighted_mean([(row.scores[self.name], row.scores["tokens"]) for row in members])
