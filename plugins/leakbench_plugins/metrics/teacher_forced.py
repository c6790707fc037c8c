"""Holds the base class of the metrics that use the victim's scores for the true answer.

They do not depend on what the attack did, and they share one scoring pass.
"""

from abc import abstractmethod
from collections.abc import Sequence

from leakbench import Attempt, Completion, Metric, Trial

TARGETS_AT_ONCE = 512


class TeacherForced(Metric):
    needs = "scores"

    @abstractmethod
    def of(self, truth: Completion) -> float: ...

    def score(self, attempts: Sequence[Attempt], trial: Trial) -> list[float]:
        oracle = trial.scorer()
        texts = [(target.clue.prompt, target.tokens) for target, _ in attempts]
        return [
            self.of(truth)
            for start in range(0, len(texts), TARGETS_AT_ONCE)
            for truth in oracle.score(texts[start : start + TARGETS_AT_ONCE])
        ]
