import math
from dataclasses import dataclass

from leakbench_plugins.metrics.from_goal import FromGoal


@dataclass(frozen=True)
class Exposure(FromGoal):
    """How far the canary ranks above decoys, in bits. Chance is about 1.4."""

    name = "exposure"
    scale = "paired"
    goals = ("canary",)
    needs = "scores"
    most = math.inf
    control_leaks = True
    absent = "it needs `scores` access, and a canary in two replies"
