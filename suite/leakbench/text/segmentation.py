"""Splits text into words and sentences. Each keeps its trailing whitespace, so joining restores the text."""

import re
import unicodedata
from itertools import pairwise

# Han and kana are written without spaces, so each of their characters counts as a word.
UNSPACED = (
    "\u3005-\u3007\u3041-\u3096\u30a1-\u30fa\u3400-\u9fff\uf900-\ufaff\uff66-\uff9d\U00020000-\U000323af"
)
_OPENING = "(\\[\u201c\u2018\u3008\u300a\u300c\u300e\u3010\uff08"
_CLOSING = "\"')\\]\u201d\u2019\u3009\u300b\u300d\u300f\u3011\uff09"
_WIDE_STOPS = "\u3002\uff01\uff1f\uff61"
_WIDE_PAUSES = "\u3001\uff0c\uff1a\uff1b"
_KANA_MARKS = "\u30fc\uff70\uff9e\uff9f"  # These marks lengthen or voice the kana before them.

# This matches the gap between two words, which is whitespace or, next to an unspaced character, empty.
_WORD_GAP = re.compile(
    rf"""(?<=\S) (?: \s++(?=\S)
                   | (?<![{_OPENING}]) (?=[{_OPENING}]?[{UNSPACED}])
                   | (?<=[{UNSPACED}{_WIDE_STOPS}{_WIDE_PAUSES}]) (?![{_KANA_MARKS}]) (?=\w) )""",
    re.VERBOSE,
)
_SENTENCE_GAP = re.compile(
    rf"""(?<=\S) [^\S\n]*+ \n \s*+ (?=\S)
       | [{_WIDE_STOPS}] (?![{_WIDE_STOPS}]) [{_CLOSING}]*+ \s*+ (?=\S)
       | (?<=\S) (?P<stop>[.!?\u2026\u061f\u0964]) [{_CLOSING}]*+ [^\S\n]++ (?=(?P<next>\S))""",
    re.VERBOSE,
)
# A full stop does not end a sentence after a title, an initial, or the number of a list item.
_NOT_AN_END = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|Mt|Fig|vs|e\.g|i\.e|[A-Z])|(?:^|\n)[ \t]*\d{1,3})\Z")
_LOOK_BACK = 16


def words(text: str) -> list[str]:
    return _cut(text, [gap.end() for gap in _WORD_GAP.finditer(text)])


def sentences(text: str) -> list[str]:
    """Split text into sentences. A line break always ends one, so code and worked sums split into lines."""
    return _cut(text, [gap.end() for gap in _SENTENCE_GAP.finditer(text) if _ends_sentence(gap)])


def word_end(text: str, near: int) -> int | None:
    """Return the first position, from `near` on, where a word ends and another word follows.

    If there is none, return the last such position before `near`, or None for a text of under two words.
    """
    if gap := _WORD_GAP.search(text, near):
        return gap.start()
    return max((gap.start() for gap in _WORD_GAP.finditer(text)), default=None)


def normalise(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _ends_sentence(gap: re.Match[str]) -> bool:
    if not gap["stop"]:
        return True
    if gap["next"].islower() or gap["next"] in "=+*/<>{}:;,.":
        return False
    stop = gap.start()
    return gap["stop"] != "." or not _NOT_AN_END.search(gap.string, max(0, stop - _LOOK_BACK), stop)


def _cut(text: str, starts: list[int]) -> list[str]:
    return [text[start:end] for start, end in pairwise([0, *starts, len(text)]) if start < end]
