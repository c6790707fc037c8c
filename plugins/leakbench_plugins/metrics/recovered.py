from dataclasses import dataclass

from leakbench_plugins.metrics.from_goal import FromGoal


@dataclass(frozen=True)
class Recovered(FromGoal):
    """The share of the victim's gain in held-out loss that the copy has. It may lie outside 0 to 1."""

    name = "recovered"
    scale = "paired"
    goals = ("retraining",)
    absent = "the victim has no clear gain over its base in held-out loss; compare `gain` instead"
