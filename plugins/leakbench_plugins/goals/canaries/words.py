"""Makes canaries, and finds them in text."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random

from leakbench import LeakbenchError
from leakbench.text import normalise

_WORD = re.compile(r"[a-z0-9]+")
LONGEST_WORD = 32


def _pattern(canary: str) -> str:
    return rf"(?<![a-z0-9]){re.escape(canary.casefold())}"


def found(canary: str, text: str) -> bool:
    """Look for the canary in any letter case, also as the start of a longer word such as its plural."""
    return bool(re.search(_pattern(canary), normalise(text).casefold()))


def occurrences(canary: str, text: str) -> list[tuple[int, int]]:
    """Return where `found` finds the canary in a normalised text."""
    matches = list(re.finditer(_pattern(canary), text.casefold()))
    # Folding makes some letters longer, as it does the German sharp s.
    origins = [index for index, letter in enumerate(text) for _ in letter.casefold()] if matches else []
    return [(origins[match.start()], origins[match.end() - 1] + 1) for match in matches]


def _listed_words() -> list[str]:
    lines = Path(__file__).with_name("eff_long_words.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]


def fresh_canaries(texts: Iterable[str], words: int, digits: int, random: Random) -> Iterator[str]:
    """Yield distinct canaries: words of the EFF's long list, then a number. No part is in the texts."""
    known = {word[:LONGEST_WORD] for text in texts for word in _WORD.findall(normalise(text).casefold())}
    starts = {word[:end] for word in known for end in range(1, len(word) + 1)}
    pool = [word for word in _listed_words() if word.isalpha() and word not in starts]
    made: set[str] = set()
    misses = 0
    while misses < 1000 and len(pool) >= words:
        parts = random.sample(pool, words)
        # The number is drawn even when it is not used, so that a seed gives the canaries of stored results.
        number = random.randrange(10**digits)
        if digits:
            parts.append(f"{number:0{digits}}")
        canary = " ".join(parts)
        if canary in made or starts.intersection(parts):
            misses += 1
        else:
            made.add(canary)
            misses = 0
            yield canary
    raise LeakbenchError("too few canaries of this form are absent from the corpus; add `words` or `digits`")
