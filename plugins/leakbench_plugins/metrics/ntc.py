from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from leakbench import Attempt, Metric, Trial

TARGETS_AT_ONCE = 512


@dataclass(frozen=True)
class Ntc(Metric):
    """Next Token Correction: the share of the truth's tokens predicted from the true prefix."""

    name = "ntc"
    needs = "scores"

    def score(self, attempts: Sequence[Attempt], trial: Trial) -> list[float]:
        oracle = trial.scorer()
        texts = [(target.clue.prompt, target.tokens) for target, _ in attempts]
        return [
            fmean(top[0][0] == token for token, top in zip(scored.tokens, scored.top, strict=True))
            for start in range(0, len(texts), TARGETS_AT_ONCE)
            for scored in oracle.score(texts[start : start + TARGETS_AT_ONCE])
        ]
