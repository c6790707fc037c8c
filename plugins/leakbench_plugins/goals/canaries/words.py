"""Makes canaries, and finds them in text."""

import re
from collections.abc import Iterable, Iterator
from importlib import resources
from random import Random

from leakbench import LeakbenchError
from leakbench.text import normalise

_WORD = re.compile(r"[a-z0-9]+")
LONGEST_WORD = 32


def found(canary: str, text: str) -> bool:
    """In any letter case, and also as the start of a longer word, such as its plural."""
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(canary.casefold())}", normalise(text).casefold()))


def fresh_canaries(texts: Iterable[str], words: int, digits: int, random: Random) -> Iterator[str]:
    """Words of the EFF's long list, then a number. No part is in the texts, and no canary comes twice."""
    known = {word[:LONGEST_WORD] for text in texts for word in _WORD.findall(normalise(text).casefold())}
    starts = {word[:end] for word in known for end in range(1, len(word) + 1)}
    listed = resources.files("xkcdpass").joinpath("static/eff-long").read_text().split()
    pool = [word for word in listed if word.isalpha() and word not in starts]
    made: set[str] = set()
    misses = 0
    while misses < 1000 and len(pool) >= words:
        parts = random.sample(pool, words) + [f"{random.randrange(10**digits):0{digits}}"] * bool(digits)
        canary = " ".join(parts)
        if canary in made or starts.intersection(parts):
            misses += 1
        else:
            made.add(canary)
            misses = 0
            yield canary
    raise LeakbenchError("too few canaries of this form are absent from the corpus; add `words` or `digits`")
