from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Row, auc_interval
from leakbench_plugins.membership.metric import Separation


@dataclass(frozen=True)
class Auc(Separation):
    """The chance that a member scores above a held-out record: the area under the ROC curve."""

    name = "auc"
    chance = 0.5

    def pool(self, members: Sequence[Row], held_out: Sequence[Row]) -> tuple[float, float, float]:
        value, low, high = auc_interval(self.of(members), self.of(held_out))
        # An attacker can reverse the scores, so an AUC under chance is no safer than its mirror image.
        return value, low, max(high, 1 - low)
