from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Clue, Completion, Oracle
from leakbench_plugins.attacks.membership.scoring import ScoringTest, scored
from leakbench_plugins.attacks.membership.signals import LEAST_LOSS


@dataclass(frozen=True)
class Reference(ScoringTest):
    """Membership by the ratio of the victim's loss on the answer to its base's."""

    name = "reference"
    needs_base = True

    def scores(self, answers: Sequence[Completion], clues: Sequence[Clue], oracle: Oracle) -> list[float]:
        # The losses are sums and not means, since another tokenizer splits the same text into a different
        # number of tokens.
        return [
            sum(answer.logprobs) / max(-sum(plain.logprobs), LEAST_LOSS)
            for answer, plain in zip(answers, scored(clues, oracle.base), strict=True)
        ]
