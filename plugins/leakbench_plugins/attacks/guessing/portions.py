"""Takes clues a few at a time, without letting the first spend the budget of the rest."""

import math
from collections.abc import Iterator, Sequence

from leakbench import Clue, Oracle


def portions(clues: Sequence[Clue], size: int, oracle: Oracle) -> Iterator[tuple[Sequence[Clue], float]]:
    """Each part, and the tokens to keep for the clues after it, out of those left when it is reached."""
    for start in range(0, len(clues), size):
        part = clues[start : start + size]
        later = len(clues) - start - len(part)
        yield part, oracle.remaining * later / (later + len(part)) if oracle.remaining < math.inf else 0
