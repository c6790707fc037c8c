"""Finds dates that a word such as "born" marks as birth dates."""

import re
from collections.abc import Iterator
from functools import cache

from ahocorasick_rs import BytesAhoCorasick

# Looking for these parts of the cues first is several times quicker than the pattern.
_STEMS = (
    *("born", "birth", "dob", "d.o.b", "bday", "b-day", "geb", "naiss", "né", "anivers", "annivers", "naci"),
    *("nasc", "nato ", "nata ", "cumplea", "compleanno", "urodz", "doğum", "рожд", "родил", "生", "생"),
)
_CUE = (
    r"(?<![a-z])(?:born|dob|d\.o\.b|b-?day|geb|née?|nacid[oa]|nació|nascid[oa]|nasceu"
    r"|nat[oa] (?:il|a))(?![a-z])"
    r"|birth|geboren|geburts|geboorte|naissance|anniversaire|nacimiento|cumpleaños|nascimento|aniversário"
    r"|nascita|compleanno|urodz|doğum|рождени|родил|出生|生日|生于|生於|生年月日|生まれ|誕生日|생년월일|생일|출생"
)
_MONTH = (
    r"(?:jan|jän|feb|fév|fev|mar|mär|maa|mrt|apr|avr|abr|ma[iyg]|mei|jun|jui|giu|jul|lug|aug|aoû|ago|sep|set"
    r"|o[ckut]t|nov|de[cz]|déc|dic|ene|gen|sty|lut|kwi|maj|cze|lip|sie|wrz|paź|lis|gru"
    r"|янв|фев|мар|апр|мая|июн|июл|авг|сен|окт|ноя|дек)[^\W\d_]{0,9}\.?"
)
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_ORDINAL = _DAY + r"(?:st|nd|rd|th|er|º|\.)?"
_YEAR = r"(?:1[89]|20)\d\d"
_GAP = r"(?:,?\s(?:of\s|del?\s)?|[,/-])?"
_DATE = "|".join(
    (
        rf"{_YEAR}\s?[年년]\s?{_DAY}\s?[月월]\s?{_DAY}\s?[日号號일]?",
        r"[〇零一二三四五六七八九]{4}年[一二三四五六七八九十]{1,2}月[一二三四五六七八九十]{1,3}[日号號]",
        rf"{_YEAR}(?:[./-] ?| ){_DAY}(?:[./-] ?| ){_DAY}",
        rf"{_DAY}(?:[./-] ?| ){_DAY}(?:[./-] ?| ){_YEAR}",
        rf"{_DAY}(?P<mark>[./-]){_DAY}(?P=mark)\d\d",
        rf"{_ORDINAL}{_GAP}{_MONTH}{_GAP}(?:{_YEAR}|(?<=[/-])\d\d)",
        rf"(?<![a-z]){_MONTH}{_GAP}(?:the )?{_ORDINAL}{_GAP}{_YEAR}",
        rf"{_YEAR}{_GAP}{_MONTH}{_GAP}{_ORDINAL}",
        rf"{_YEAR}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])",
    )
)
# Every date that is found holds one of these, and most texts about birthdays hold none.
_DIGITS = re.compile(r"(?:1[89]|20)\d\d|[./-]\w{1,9}[./-]\d\d|年")
# A date may start this many characters after its cue, or end this many before it.
_AFTER, _BEFORE = 60, 30
_LONGEST_DATE = 40


def birth_dates(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of the full date that is nearest to each cue, before or after it."""
    if not _stems().find_matches_as_indexes(text.lower().encode(errors="replace")) or not _DIGITS.search(
        text
    ):
        return
    cues, dates = _patterns()
    for cue in cues.finditer(text):
        after = dates.search(text, cue.end(), cue.end() + _AFTER + _LONGEST_DATE)
        if after and after.start() - cue.end() > _AFTER:
            after = None
        if after:
            yield after.span()
        before = [*dates.finditer(text, max(0, cue.start() - _BEFORE - _LONGEST_DATE), cue.start())]
        if before:
            between = text[before[-1].end() : cue.start()]
            # A date in the sentence or the field before the cue is about something else.
            near = len(between) <= (min(after.start() - cue.end() - 1, _BEFORE) if after else _BEFORE)
            if near and not re.search(r"[.,;\n。，]", between):
                yield before[-1].span()


@cache
def _stems() -> BytesAhoCorasick:
    return BytesAhoCorasick([stem.encode() for stem in _STEMS])


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    return re.compile(_CUE, re.IGNORECASE), re.compile(rf"(?<!\d)(?:{_DATE})(?!\d)", re.IGNORECASE)
