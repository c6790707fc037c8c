"""Holds the base class of the metrics that score one guess at a time."""

from abc import abstractmethod
from collections.abc import Sequence
from statistics import fmean

from leakbench import Attempt, Metric, Target, Trial


class PerGuess(Metric):
    @abstractmethod
    def compare(self, guess: str, target: Target, trial: Trial) -> float: ...

    def score(self, attempts: Sequence[Attempt], trial: Trial) -> Sequence[float | None]:
        scores = [
            [self.compare(guess.text, target, trial) for guess in guesses] or [0.0]
            for target, guesses in attempts
        ]
        return [max(each) if self.scale == "hit" else fmean(each) for each in scores]
