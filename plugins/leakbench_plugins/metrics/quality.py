from dataclasses import dataclass

from leakbench_plugins.performance.goal import Examined


@dataclass(frozen=True)
class Quality(Examined):
    """BLEU of the victim's answers to held-out records."""

    name = "quality"
    scale = "mean"
    goals = ("utility",)
