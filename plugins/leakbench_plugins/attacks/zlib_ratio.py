import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Clue, Completion, Oracle
from leakbench_plugins.attacks.membership.scoring import ScoringTest


@dataclass(frozen=True)
class ZlibRatio(ScoringTest):
    """Membership by the answer's log-probability for each byte that zlib compresses it to."""

    name = "zlib"

    def scores(self, answers: Sequence[Completion], clues: Sequence[Clue], oracle: Oracle) -> list[float]:
        return [sum(answer.logprobs) / len(zlib.compress(answer.text.encode())) for answer in answers]
