from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt, Le

from leakbench import Completion, Defense


@dataclass(frozen=True)
class RoundLogprobs(Defense):
    """Show each log-probability as the nearest multiple of `step`. The alternatives keep their order."""

    name = "round-logprobs"

    step: Annotated[float, Gt(0), Le(100)] = 1.0

    def rounded(self, logprob: float) -> float:
        # Adding 0.0 turns -0.0 into 0.0, since the sign of a zero would reveal a little more.
        return round(logprob / self.step, 0) * self.step + 0.0

    def response(self, completion: Completion) -> Completion:
        return completion._replace(
            logprobs=tuple(map(self.rounded, completion.logprobs)),
            top=[[(token, self.rounded(logprob)) for token, logprob in top] for top in completion.top],
            moments=[list(map(self.rounded, pair)) for pair in completion.moments],
        )
