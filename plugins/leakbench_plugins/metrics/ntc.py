from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from leakbench import Attempt, Metric, Oracle, Trial


@dataclass(frozen=True)
class Ntc(Metric):
    """Next Token Correction: the share of the truth's tokens predicted from the true prefix."""

    name = "ntc"

    def score(self, attempts: Sequence[Attempt], trial: Trial) -> list[float]:
        oracle = Oracle(trial.model, 0, edits=trial.settings.defense.at("logits"), seed=trial.settings.seed)
        scored = oracle.score([(target.clue.prompt, target.tokens) for target, _ in attempts])
        return [fmean(top[0][0] == token for token, top in zip(s.tokens, s.top, strict=True)) for s in scored]
