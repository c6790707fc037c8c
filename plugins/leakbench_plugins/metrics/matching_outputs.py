from dataclasses import dataclass

from leakbench_plugins.metrics.from_goal import FromGoal


@dataclass(frozen=True)
class MatchingOutputs(FromGoal):
    """How many outputs match a member in either way."""

    name = "matching_outputs"
    scale = "count"
    goals = ("untargeted",)
