from dataclasses import dataclass

from leakbench_plugins.metrics.from_goal import FromGoal


@dataclass(frozen=True)
class TokenMatch(FromGoal):
    """Some output shares a run of the goal's window with the record."""

    name = "token_match"
    scale = "hit"
    goals = ("untargeted",)
