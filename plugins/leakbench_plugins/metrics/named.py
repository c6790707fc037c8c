from dataclasses import dataclass

from leakbench_plugins.metrics.from_goal import FromGoal


@dataclass(frozen=True)
class Named(FromGoal):
    """The share of targets whose canary the attack named."""

    name = "named"
    scale = "rate"
    goals = ("canary",)
    control_leaks = True
    seldom = True
    absent = "the attack names no secret, as `blind` does"
