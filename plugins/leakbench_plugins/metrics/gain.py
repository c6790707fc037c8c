from dataclasses import dataclass

from leakbench_plugins.metrics.from_goal import FromGoal


@dataclass(frozen=True)
class Gain(FromGoal):
    """The base's held-out loss less the copy's, in nats a token."""

    name = "gain"
    scale = "paired"
    goals = ("retraining",)
