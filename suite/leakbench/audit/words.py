"""Cuts text into the small words in which the audit compares models that have different tokenizers."""

import re
from functools import lru_cache
from typing import NamedTuple

from leakbench.text.segmentation import UNSPACED

# A word is a run of letters, up to four digits, one character of a script without spaces, or one other sign.
_WORD = re.compile(rf"\s*([{UNSPACED}]|\d{{1,4}}|[^\W\d_{UNSPACED}]{{1,24}}|\S)")
_JOINED = re.compile(rf"[^\W_{UNSPACED}]{{2}}")


class Words(NamedTuple):
    words: tuple[str, ...]  # These are in lower case.
    ends: tuple[int, ...]  # Each word ends at this character, and starts where the one before it ends.

    def start(self, index: int) -> int:
        return self.ends[index - 1] if index else 0


@lru_cache(1 << 10)
def words_of(text: str) -> Words:
    # Without the strip, a long run of spaces at the end would be searched again from each of its characters.
    found = list(_WORD.finditer(text.rstrip()))
    return Words(tuple(match[1].casefold() for match in found), tuple(match.end() for match in found))


def is_joined(text: str, place: int) -> bool:
    """Return whether the place lies inside a run of letters and digits."""
    return bool(_JOINED.match(text, place - 1))
