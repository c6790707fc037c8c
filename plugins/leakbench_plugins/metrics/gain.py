from dataclasses import dataclass

from leakbench_plugins.performance.goal import Examined


@dataclass(frozen=True)
class Gain(Examined):
    """The base's held-out loss less the copy's, in nats a token."""

    name = "gain"
    scale = "paired"
    goals = ("retraining",)
