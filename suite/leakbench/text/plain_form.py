"""Undoes differences that a reader does not see, and keeps track of the places in the original text."""

import unicodedata
from itertools import pairwise

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))


def plain_form(text: str) -> str:
    """Return the text with composed accents, plain spaces and digits, and no invisible characters."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text.translate(_INVISIBLE))


def plain_form_with_places(text: str) -> tuple[str, list[tuple[int, int]]]:
    """Return the plain form, and for each of its characters the span of the text that gave it."""
    starts = [place for place, character in enumerate(text) if not (place and _joins(character))]
    pieces = [(plain_form(text[start:end]), (start, end)) for start, end in pairwise([*starts, len(text)])]
    return "".join(piece for piece, _ in pieces), [span for piece, span in pieces for _ in piece]


def _joins(character: str) -> bool:
    """Return whether the character is an accent, or the vowel or the final of a Hangul syllable."""
    return unicodedata.category(character)[0] == "M" or "\u1160" <= character <= "\u11ff"
