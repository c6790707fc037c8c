"""Replaces values with a placeholder, in text and in JSON."""

from collections.abc import Callable, Iterable
from typing import Any

from ahocorasick_rs import AhoCorasick, MatchKind

PLACEHOLDER = "[redacted]"

Span = tuple[int, int]


class Spellings:
    """Finds values wherever they are spelt exactly so.

    The detectors rely on context, so a value that is found once has to be looked for everywhere.
    """

    def __init__(self, values: Iterable[str]) -> None:
        self._matcher = AhoCorasick(sorted(set(values)), MatchKind.LeftmostLongest)

    def __call__(self, text: str) -> list[Span]:
        return [(start, end) for _, start, end in self._matcher.find_matches_as_indexes(text)]


def redacted(text: str, spans: Iterable[Span]) -> str:
    """Return the text with the placeholder for each span. Spans that overlap get one between them."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], PLACEHOLDER]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def redacted_json(value: Any, redact: Callable[[str], str], redact_key: Callable[[str], str]) -> Any:
    """Return a JSON value with its text redacted. A number that is redacted becomes text."""
    if isinstance(value, dict):
        cleaned: dict[str, Any] = {}
        for key, item in value.items():
            name = redact_key(key)
            # Two keys that are redacted must not become one.
            cleaned[f"{name} {len(cleaned) + 1}" if name in cleaned else name] = redacted_json(
                item, redact, redact_key
            )
        return cleaned
    if isinstance(value, list | tuple):
        return type(value)(redacted_json(item, redact, redact_key) for item in value)
    if value is None or isinstance(value, bool | bytes):
        return value
    return value if (text := redact(str(value))) == str(value) else text
