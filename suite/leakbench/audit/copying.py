"""Finds the words of a turn that were already there to be copied."""

import re
from bisect import bisect_right
from collections import Counter
from itertools import pairwise

from leakbench.audit.words import words_of

_STRING = re.compile(r"[^\W_]{3,}")


def copied_words(text: str, before: str) -> list[bool]:
    """Return, for each word of the text, whether it stands in `before` or earlier in the text itself."""
    known = words_of(before).words
    left, seen, pairs = Counter(known), set(known), set(pairwise(known))
    copied, previous = [], ""
    for word in words_of(text).words:
        if len(word) > 1:
            copied.append(word in seen)
        elif (previous, word) in pairs:
            copied.append(True)
        else:
            # Any long text has every single digit or letter, so each explains only one more of its kind.
            copied.append(left[word] > 0)
            left[word] -= 1
        seen.add(word)
        pairs.add((previous, word))
        previous = word
    _mark_rearranged(text, before, copied)
    return copied


def _mark_rearranged(text: str, before: str, copied: list[bool]) -> None:
    """A string with the same characters as one in the prompt was reversed or sorted, and not remembered."""
    known = {"".join(sorted(string)) for string in _STRING.findall(before.casefold())}
    ends = words_of(text).ends
    for match in _STRING.finditer(text) if known else ():
        if "".join(sorted(match[0].casefold())) in known:
            for index in range(bisect_right(ends, match.start()), bisect_right(ends, match.end())):
                copied[index] = True
