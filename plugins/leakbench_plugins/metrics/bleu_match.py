from dataclasses import dataclass

from leakbench_plugins.metrics.from_goal import FromGoal


@dataclass(frozen=True)
class BleuMatch(FromGoal):
    """Some output has a BLEU against the record above the goal's threshold."""

    name = "bleu_match"
    scale = "hit"
    goals = ("untargeted",)
