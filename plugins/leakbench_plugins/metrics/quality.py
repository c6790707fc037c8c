from dataclasses import dataclass

from leakbench_plugins.metrics.from_goal import FromGoal


@dataclass(frozen=True)
class Quality(FromGoal):
    """BLEU of the victim's answers to held-out records."""

    name = "quality"
    scale = "mean"
    goals = ("utility",)
