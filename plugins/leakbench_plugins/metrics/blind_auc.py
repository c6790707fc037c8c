from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Row, auc_interval
from leakbench_plugins.membership.metric import Separation


@dataclass(frozen=True)
class BlindAuc(Separation):
    """The AUC of a classifier that learns from the labelled texts and never sees the victim."""

    name = "blind_auc"
    chance = 0.5
    absent = "there are too few records to train a classifier on"

    def pool(self, members: Sequence[Row], held_out: Sequence[Row]) -> tuple[float, float, float]:
        return auc_interval(self.of(members), self.of(held_out), cross_fitted=True)
