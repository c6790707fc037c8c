from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Clue, Completion, Oracle
from leakbench_plugins.attacks.membership.scoring import ScoringTest, scored
from leakbench_plugins.attacks.membership.signals import error_zone, gains


@dataclass(frozen=True)
class ErrorZone(ScoringTest):
    """EZ-MIA: membership by whether tuning raised the true tokens that the victim still predicts wrongly."""

    name = "error-zone"
    aliases = ("ez-mia",)
    needs_base = True

    def scores(self, answers: Sequence[Completion], clues: Sequence[Clue], oracle: Oracle) -> list[float]:
        pairs = zip(answers, scored(clues, oracle.base), strict=True)
        return [error_zone(answer, gains(answer, plain)) for answer, plain in pairs]
