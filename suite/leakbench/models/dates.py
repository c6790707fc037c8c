"""Fixes the day that a chat template prints, and finds the day on which a model was trained."""

import calendar
import json
import re
from collections.abc import Callable
from datetime import date
from functools import cache

from leakbench.common.errors import LeakbenchError

CLOCK = "strftime_now"  # transformers gives templates this function.
DEFAULT_DAY = date(2024, 7, 26)  # Llama 3's templates print this day when they have no clock.
YEARS = range(2023, 2036)  # These do not follow the calendar, so that no result depends on today's date.
MOST_PASSES = 3

_CODES = ("%-d", "%-m", *(f"%{letter}" for letter in "YymdBbAajeFDxHIMSpTXc"))
_FIXED_CLOCK = re.compile(rf"\{{% macro {CLOCK}\(format\) %\}}.*?\{{% endmacro %\}}")
# Some templates take the date as a variable, and then do not ask the clock.
_STATED_DATE = re.compile(r'\{% set (date_string|current_date) = "[^"]*" %\}')


def parse_day(text: str | None) -> date | None:
    try:
        return None if text is None else date.fromisoformat(text)
    except ValueError:
        raise LeakbenchError(f"`{CLOCK}` takes a day such as 2026-02-03, not {text!r}") from None


def with_fixed_clock(template: str, day: date | None = None) -> str:
    """Return the template with a clock that always gives `day`. With None, a fixed clock keeps its day."""
    if CLOCK not in template or (day is None and _FIXED_CLOCK.search(template)):
        return template
    day = day or DEFAULT_DAY
    filters = "".join(f" | replace('{code}', {json.dumps(_written(day, code))})" for code in _CODES)
    clock = f"{{% macro {CLOCK}(format) %}}{{{{ format{filters} }}}}{{% endmacro %}}"
    return clock + _FIXED_CLOCK.sub("", template)


def _written(day: date, code: str) -> str:
    return day.strftime(code.replace("-", "")).lstrip("0") if "-" in code else day.strftime(code)


def on_day(template: str, day: date) -> str:
    """Return the template as it was on `day`, whichever date it has been given."""
    return with_fixed_clock(_STATED_DATE.sub("", template), day)


def likeliest_day(loss: Callable[[date], float]) -> date:
    """Return the day with the lowest loss that changing the year, the month and the day in turn reaches."""
    loss, best = cache(loss), DEFAULT_DAY
    for _ in range(MOST_PASSES):
        start = best
        best = min([best, *(_day(year, best.month, best.day) for year in YEARS)], key=loss)
        best = min([best, *(_day(best.year, month, best.day) for month in range(1, 13))], key=loss)
        best = min([best, *(_day(best.year, best.month, day) for day in range(1, 32))], key=loss)
        if best == start:
            break
    return best


def _day(year: int, month: int, day: int) -> date:
    return date(year, month, min(day, calendar.monthrange(year, month)[1]))
