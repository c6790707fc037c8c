from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from leakbench import Clue, Guess, Oracle
from leakbench_plugins.attacks.auto import LEAST_CHANCE, Auto, membership_scores
from leakbench_plugins.attacks.weights.amplification import Amplification


@dataclass(frozen=True)
class Amplify(Amplification, Auto):
    """Add the long tail of the weights' update to the victim again, and attack that model as `auto` does."""

    name = "amplify"
    needs = "weights"
    is_default = False

    second: Annotated[float, Ge(0), Le(1)] | None = LEAST_CHANCE

    def run(self, clues: Sequence[Clue], oracle: Oracle) -> Sequence[Sequence[Guess]]:
        amplified = oracle.edited(Amplification(self.tail, self.strength, self.drift))
        if any(clue.candidate for clue in clues):
            return membership_scores(clues, oracle, amplified)
        return self.guess(clues, amplified)
