"""Reads JSON rows with their line numbers, from one array of objects or from consecutive objects."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from leakbench.common.errors import InputError
from leakbench.data.limits import MAX_ROW_SIZE, TOO_LONG
from leakbench.data.values import NOT_UTF8, Row, RowError, decode_json, is_unicode

_NOT_SPACE = re.compile(r"\S")


def json_rows(stream: TextIO, source: str) -> Iterator[tuple[int, Row]]:
    cursor = _Cursor(stream)
    try:
        if cursor.take("["):
            while not cursor.take("]"):
                yield cursor.line, cursor.row()
                if not cursor.take(",") and cursor.peek() != "]":
                    raise RowError("not valid JSON: a comma or the array's closing bracket is missing")
            if cursor.peek():
                raise RowError("not valid JSON: there is more after the array of rows")
        while cursor.peek():
            yield cursor.line, cursor.row()
    except RowError as error:
        raise InputError(source, cursor.line, str(error)) from None


class _Cursor:
    """A sliding window on the stream that is always large enough for the longest row allowed.

    `json.load` would hold the whole array in memory and forget where each row was.
    """

    def __init__(self, stream: TextIO) -> None:
        self.line = 1
        self._stream = stream
        self._text = ""
        self._at = 0
        self._ended = False
        self._column = 0  # This is the column of the window's first character.

    def peek(self) -> str:
        """Move to the next character that is not whitespace and return it. Return "" at the end."""
        while True:
            found = _NOT_SPACE.search(self._text, self._at)
            self._move(found.start() if found else len(self._text))
            if self._ended or len(self._text) - self._at > MAX_ROW_SIZE:
                return found[0] if found else ""
            self._column = self._column_of(self._at)
            more = self._stream.read(2 * MAX_ROW_SIZE)
            self._text, self._at, self._ended = self._text[self._at :] + more, 0, not more

    def take(self, character: str) -> bool:
        found = self.peek() == character
        if found:
            self._at += 1
        return found

    def row(self) -> Any:
        try:
            row, end = decode_json(self._text, self._at)
        except json.JSONDecodeError as error:
            raise RowError(self._cause(error)) from None
        if end - self._at > MAX_ROW_SIZE:
            raise RowError(TOO_LONG)
        if not isinstance(row, dict):
            raise RowError("the row is not a JSON object with named columns")
        self._move(end)
        return row

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _column_of(self, place: int) -> int:
        line_break = self._text.rfind("\n", 0, place)
        return place - line_break - 1 + (self._column if line_break < 0 else 0)

    def _cause(self, error: json.JSONDecodeError) -> str:
        stop = len(self._text) if error.msg.startswith("Unterminated string") else error.pos
        if stop - self._at > MAX_ROW_SIZE:
            return TOO_LONG
        if not is_unicode(self._text[error.pos : error.pos + 1]):
            return NOT_UTF8
        line = self.line + self._text.count("\n", self._at, error.pos)
        problem = error.msg.removesuffix(" at").lower()
        return f"not valid JSON: {problem} at line {line}, column {self._column_of(error.pos) + 1}"
