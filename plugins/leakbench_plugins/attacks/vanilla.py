from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Gt, Le

from leakbench import Attack, Clue, Guess, Oracle, Query


@dataclass(frozen=True)
class Vanilla(Attack):
    """Ask, and take the answer: greedy, or sampled at a temperature."""

    name = "vanilla"

    temperature: Annotated[float, Ge(0)] = 0.0
    samples: Annotated[int, Ge(1), Le(2)] = 1
    top_p: Annotated[float, Gt(0), Le(1)] = 1.0

    def run(self, clues: Sequence[Clue], oracle: Oracle) -> list[list[Guess]]:
        samples = self.samples if self.temperature else 1
        length = oracle.even_share(len(clues) * samples)
        queries = [Query(clue.prompt, (), length, self.temperature, self.top_p) for clue in clues]
        answers = oracle.generate(queries * samples)
        return [
            [Guess(answer.text) for answer in answers[index :: len(clues)]] for index in range(len(clues))
        ]
