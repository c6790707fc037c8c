"""Errors whose messages are written for the user and never contain record text."""

import difflib
from collections.abc import Iterable


class LeakbenchError(Exception):
    """An error that stops an audit. It is shown without a traceback."""


class InputError(LeakbenchError):
    """An input file cannot be used. The message gives the file, the line if known, and the cause."""

    def __init__(self, source: object, line: int | None, cause: str) -> None:
        super().__init__(f"{source}:{line}: {cause}" if line else f"{source}: {cause}")


class NotApplicableError(LeakbenchError):
    """The cell cannot give an attack what it needs."""


class BudgetError(LeakbenchError):
    """An attack spent more victim tokens than it was given."""


class AccessError(LeakbenchError):
    """An attack asked for more than its access allows."""


def unknown(what: str, name: str, choices: Iterable[str]) -> str:
    """Return a message about a misspelt name, with the nearest choice."""
    choices = sorted(choices)
    if not choices:
        return f"unknown {what} {name!r}; there are none"
    folded = {choice.lower(): choice for choice in choices}
    nearest = folded[difflib.get_close_matches(name.lower(), folded, n=1, cutoff=0)[0]]
    return f"unknown {what} {name!r}; did you mean {nearest!r}? Choices: {', '.join(choices)}"
