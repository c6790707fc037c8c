"""What the metrics of a membership test share."""

from collections.abc import Sequence

from leakbench import Row
from leakbench_plugins.metrics.from_goal import FromGoal


class Separation(FromGoal):
    scale = "pooled"
    goals = ("membership",)
    absent = (
        "the control can be told from the members without the victim; hold out records of the same source"
    )

    def of(self, rows: Sequence[Row]) -> list[float]:
        return [row.scores[self.name] for row in rows]
