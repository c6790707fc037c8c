from dataclasses import dataclass

from leakbench import Completion
from leakbench_plugins.attacks.membership.scoring import ComparingTest
from leakbench_plugins.attacks.membership.signals import error_zone, gains


@dataclass(frozen=True)
class ErrorZone(ComparingTest):
    """EZ-MIA: membership by whether tuning raised the true tokens that the victim still predicts wrongly."""

    name = "error-zone"
    aliases = ("ez-mia",)

    def score(self, answer: Completion, plain: Completion) -> float:
        return error_zone(answer, gains(answer, plain))
