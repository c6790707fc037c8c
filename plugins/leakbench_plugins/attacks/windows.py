from dataclasses import dataclass

from leakbench import Completion
from leakbench_plugins.attacks.membership.scoring import ComparingTest
from leakbench_plugins.attacks.membership.signals import gains, window_votes


@dataclass(frozen=True)
class Windows(ComparingTest):
    """WBC: membership by the share of the answer's windows in which the victim beats its base."""

    name = "windows"
    aliases = ("wbc",)

    def score(self, answer: Completion, plain: Completion) -> float:
        return window_votes(gains(answer, plain))
