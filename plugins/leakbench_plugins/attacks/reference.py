from dataclasses import dataclass

from leakbench import Completion
from leakbench_plugins.attacks.membership.scoring import ComparingTest
from leakbench_plugins.attacks.membership.signals import LEAST_LOSS


@dataclass(frozen=True)
class Reference(ComparingTest):
    """Membership by the ratio of the victim's loss on the answer to its base's."""

    name = "reference"

    def score(self, answer: Completion, plain: Completion) -> float:
        # The losses are sums and not means, since another tokenizer splits the same text into a different
        # number of tokens.
        return sum(answer.logprobs) / max(-sum(plain.logprobs), LEAST_LOSS)
