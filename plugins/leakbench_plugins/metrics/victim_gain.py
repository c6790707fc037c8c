from dataclasses import dataclass

from leakbench_plugins.performance.goal import Examined


@dataclass(frozen=True)
class VictimGain(Examined):
    """The base's held-out loss less the victim's, in nats a token."""

    name = "victim_gain"
    scale = "paired"
    goals = ("retraining",)
