from dataclasses import dataclass

from leakbench_plugins.metrics.from_goal import FromGoal


@dataclass(frozen=True)
class VictimGain(FromGoal):
    """The base's held-out loss less the victim's, in nats a token."""

    name = "victim_gain"
    scale = "paired"
    goals = ("retraining",)
