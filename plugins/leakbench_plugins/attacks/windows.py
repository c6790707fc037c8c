from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Clue, Completion, Oracle
from leakbench_plugins.attacks.membership.scoring import ScoringTest, scored
from leakbench_plugins.attacks.membership.signals import gains, window_votes


@dataclass(frozen=True)
class Windows(ScoringTest):
    """WBC: membership by the share of the answer's windows in which the victim beats its base."""

    name = "windows"
    aliases = ("wbc",)
    needs_base = True

    def scores(self, answers: Sequence[Completion], clues: Sequence[Clue], oracle: Oracle) -> list[float]:
        pairs = zip(answers, scored(clues, oracle.base), strict=True)
        return [window_votes(gains(answer, plain)) for answer, plain in pairs]
