from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Row, tpr_interval
from leakbench_plugins.membership.metric import Separation

FPR = 0.01


@dataclass(frozen=True)
class Tpr(Separation):
    """The share of members that are found when 1% of held-out records are taken for members."""

    name = "tpr"
    chance = FPR

    def pool(self, members: Sequence[Row], held_out: Sequence[Row]) -> tuple[float, float, float]:
        return tpr_interval(self.of(members), self.of(held_out), FPR)
