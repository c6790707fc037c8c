"""Takes clues a few at a time, without letting the first spend the budget of the rest."""

import math
from collections.abc import Iterator, Sequence

from leakbench import Clue, Oracle


def portions(clues: Sequence[Clue], size: int, oracle: Oracle) -> Iterator[tuple[Sequence[Clue], float]]:
    """Yield each batch of clues, with the number of tokens to reserve for the clues after it.

    The reserve is their share of the budget that remains when the batch is reached.
    """
    for start in range(0, len(clues), size):
        part = clues[start : start + size]
        later = len(clues) - start - len(part)
        yield part, oracle.remaining * later / (later + len(part)) if oracle.remaining < math.inf else 0
