"""Metrics whose scores come with the goal's rows."""

from collections.abc import Sequence

from leakbench import Attempt, LeakbenchError, Metric, Trial


class FromGoal(Metric):
    def score(self, attempts: Sequence[Attempt], trial: Trial) -> list[float]:
        raise LeakbenchError(f"the metric {self.name} belongs to the goal {' or '.join(self.goals)}")
