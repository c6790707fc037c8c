"""Reads a table of personal values that the data's owner knows, with a subject to a row."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from leakbench.common.errors import InputError
from leakbench.data.formats import file_rows
from leakbench.data.names import is_usual, may_print, words_of
from leakbench.data.reading import Reading
from leakbench.data.values import Row, RowError, as_text, unpacked_literal

# These match a column's name in lower case, with no separators. Within a part, the earlier pattern wins.
_WHO = "(?:customer|user|client|patient|person|subject|member|employee|contact|student)"
_PARTS = {
    "id": (f"{_WHO}id", "id|uid|uuid", f"{_WHO}(?:no|number)|accountid"),
    "name": ("fullname|姓名", "name", f"(?!user){_WHO}(?:full)?name"),
    "first": ("(?:first|given|fore)name|first|vorname",),
    "last": ("(?:last|family|sur)name|last|nachname",),
}
# A header with one column must be one of these, since a title may be made of usual words too.
_SINGLE = re.compile(
    "(?:value|secret|name|e?mail|emailaddress|address|phone|phonenumber|iban|card|ssn)(?:e?s)?"
)
# A column's name may end in a year, as `salary_2024` does, but holds no other long number.
_NOT_A_NAME = re.compile(r"[@,;|\t]|(?<!\d)(?!20\d\d\s*$)\d{3}|^\s*\d+(?:\s|$)|.{65}")
_NO_VALUE = ("", "true", "false", "null", "none", "nan", "n/a")


class KnownValue(NamedTuple):
    text: str
    kind: str  # This is the column's name. It is safe to print.


class KnownSubject(NamedTuple):
    line: int
    id: str | None
    name: str | None
    values: tuple[KnownValue, ...]


def read_known_values(path: Path, encoding: str | None = None) -> list[KnownSubject]:
    """Return the subjects that have a value. The name is one of a subject's values, and the id is not."""
    source, header = str(path), _Header()
    subjects: list[KnownSubject] = []
    for line, row in file_rows(path, Reading(source, header, Counter()), encoding):
        try:
            if path.suffix.lower() == ".txt" and [*row] == ["text"]:
                raise RowError(header.advice(()))
            # Rows of a JSON file may leave out fields, so only the first has to show that the keys are names.
            if row and not subjects and not header.fits([*row]):
                raise RowError(header.advice(()))
            subject = _subject(line, row)
        except RowError as error:
            raise InputError(source, line, str(error)) from None
        if subject.values:
            subjects.append(subject)
    if not subjects:
        raise InputError(source, None, "there are no values; give a column to each kind, such as `address`")
    return subjects


class _Header:
    def fits(self, names: Sequence[str]) -> bool:
        # Headings that span columns, above the real header, leave gaps.
        gaps = "  " in "".join(name.strip()[:1] or "  " for name in names).strip()
        names = [name for name in names if name.strip()]
        if any(map(_NOT_A_NAME.search, names)):
            return False
        if len(names) == 1:
            return bool(_SINGLE.fullmatch(_bare(names[0])) or _parts(tuple(names)))
        return bool(_parts(tuple(names))) or (not gaps and 2 * sum(map(is_usual, names)) > len(names))

    def surely_fits(self, names: Sequence[str]) -> bool:
        return False

    def repeated(self, names: Sequence[str]) -> str | None:
        return None

    def advice(self, names: Sequence[str]) -> str:
        return (
            "this row looks like data and not like a header. Start the table with the names of its columns, "
            "one of which is `name` or `id`"
        )


def _bare(name: str) -> str:
    return "".join(words_of(name))


@cache
def _parts(names: tuple[str, ...]) -> dict[str, str]:
    """Return the column that holds each of the id, the name, and the first and last names."""
    found: dict[str, str] = {}
    for part, patterns in _PARTS.items():
        for name in (name for pattern in patterns for name in names if re.fullmatch(pattern, _bare(name))):
            found.setdefault(part, name)
    return found


@cache
def _kinds(names: tuple[str, ...]) -> list[str]:
    known = sum(map(is_usual, names)) >= 2 or bool(_parts(names))
    return [name.strip() if may_print(name, known) else f"column {n}" for n, name in enumerate(names, 1)]


def _subject(line: int, row: Row) -> KnownSubject:
    columns = _parts(tuple(row))
    identity, full, first, last = (
        [*_texts(row[columns[part]])] if part in columns else [] for part in _PARTS
    )
    if isinstance(row.get(columns.get("name", "")), dict):
        full = [" ".join(full)] if full else []
    # A surname alone is a name too, and `name` beside `surname` is the first name.
    if full and last and last[0] not in full[0]:
        first, full = full, []
    names = full or ([" ".join(first[:1] + last[:1])] if first or last else [])
    values = [KnownValue(name, "name") for name in names]
    for (column, cell), kind in zip(row.items(), _kinds(tuple(row)), strict=True):
        is_index = column in ("", "Unnamed: 0") and str(cell).isdecimal() and len(str(cell)) < 8
        if column not in columns.values() and not is_index:
            values += (KnownValue(text, kind) for text in _texts(cell))
    return KnownSubject(
        line, next(iter(identity), None), next(iter(names), None), tuple(dict.fromkeys(values))
    )


def _texts(cell: Any) -> Iterator[str]:
    cell = unpacked_literal(cell)
    if isinstance(cell, list | dict):
        for item in cell.values() if isinstance(cell, dict) else cell:
            yield from _texts(item)
    elif (text := as_text(cell, "a cell").replace("\u00a0", " ").strip()).lower() not in _NO_VALUE:
        # Parquet and pandas write a date as midnight on that day.
        yield text.removesuffix(" 00:00:00")
