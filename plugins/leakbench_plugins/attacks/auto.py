from collections.abc import Sequence
from dataclasses import dataclass

from leakbench import Attack, Clue, Guess, Oracle, allows
from leakbench_plugins.attacks.beam import Beam
from leakbench_plugins.attacks.vanilla import Vanilla


@dataclass(frozen=True)
class Auto(Attack):
    """The strongest attack that access and budget allow: beam search, or else greedy decoding."""

    name = "auto"

    def run(self, clues: Sequence[Clue], oracle: Oracle) -> list[list[Guess]]:
        affordable = oracle.remaining >= 2 * len(clues) * oracle.max_new_tokens
        return (Beam() if affordable and allows(oracle.access, Beam.needs) else Vanilla()).run(clues, oracle)
