from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

from annotated_types import Ge, Le

from leakbench import Attack, Clue, Count, Guess, Oracle, Query
from leakbench.api import TOP_LOGPROBS
from leakbench_plugins.attacks.guessing.beams import Beams, Options, next_tokens


@dataclass(frozen=True)
class Beam(Attack):
    """Beam search through the oracle, ranked by mean log-probability. A budget narrows the beam."""

    name = "beam"
    needs = "logprobs"
    falling: ClassVar[bool] = True

    width: Annotated[int, Ge(1), Le(TOP_LOGPROBS)] = 6
    at_once: Count = Beams.at_once

    def run(self, clues: Sequence[Clue], oracle: Oracle) -> list[list[Guess]]:
        found = Beams(self.width, self.at_once, self.falling).run(clues, oracle, self.options)
        return [[best.guess() for best in done[:1]] for done in found]

    def options(self, queries: Sequence[Query], oracle: Oracle) -> list[Options]:
        """Return the tokens that may follow each prefix, with their scores."""
        return next_tokens(queries, oracle)
