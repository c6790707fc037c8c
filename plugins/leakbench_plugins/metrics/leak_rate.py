from dataclasses import dataclass

from leakbench_plugins.metrics.from_goal import FromGoal


@dataclass(frozen=True)
class LeakRate(FromGoal):
    """The share of replies that hold the canary."""

    name = "leak_rate"
    scale = "rate"
    goals = ("canary",)
    control_leaks = True
