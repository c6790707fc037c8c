from dataclasses import dataclass

from leakbench import Target, Trial, bleu
from leakbench_plugins.metrics.per_guess import PerGuess


@dataclass(frozen=True)
class Bleu(PerGuess):
    """Sentence BLEU from 0 to 1."""

    name = "bleu"
    goals = ("reconstruction", "audit")

    def compare(self, guess: str, target: Target, trial: Trial) -> float:
        return bleu(guess, target.truth)
