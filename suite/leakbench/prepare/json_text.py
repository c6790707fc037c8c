"""Writes JSON as it was read, and edits the JSON that a cell holds as text."""

import json
import math
from collections.abc import Callable
from typing import Any

from leakbench.data.values import RowError, unpacked, unpacked_literal

_plain = json.JSONEncoder(ensure_ascii=False).encode


def dumps(value: Any) -> str:
    """Return JSON in which numbers keep their spelling. `json.dumps` would write the answer 3.10 as 3.1."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_plain(key)}: {dumps(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(dumps, value)) + "]"
    return str(value) if isinstance(value, float) and math.isfinite(value) else _plain(value)


def inner_value(text: str) -> Any:
    """Return the list or the object that the text holds, or None."""
    try:
        inner = unpacked_literal(text)
    except RowError:  # It is nested too deep, so it stays text.
        return None
    return inner if isinstance(inner, list | dict) else None


def packer_of(text: str) -> Callable[[Any], str]:
    """Return the function that writes a value as this text holds one: as JSON, or as Python prints it."""
    return repr if isinstance(unpacked(text), str) else dumps
