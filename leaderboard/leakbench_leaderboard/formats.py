"""Writes a query's rows as a table, Markdown, CSV or JSON, with markup and formulas escaped."""

import re
import shutil
import sys
from collections.abc import Callable
from typing import Literal, TextIO

from leakbench_leaderboard.index import literal
from leakbench_leaderboard.reading import Reader, Row

Format = Literal["table", "markdown", "csv", "json"]

# Tables and Markdown stop at this many rows. CSV and JSON have no limit unless one is given.
DEFAULT_LIMIT = 500

_FORMULA = r"^(\s*[=+@-]|[\t\r])"
_NOT_TEXT = re.compile(
    r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)|BOOLEAN|TIMESTAMP"
)
# This matches what Markdown reads as code, emphasis, a table, HTML, mathematics, a link or an address.
# An underscore within a word has no such meaning.
_MARKUP = re.compile(r"[\\`*|<>&~$@]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]|:(?=//)|(?<=www)\.", re.IGNORECASE)


def number(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:z.{digits}f}"


def interval(row: Row, name: str, digits: int = 3) -> str:
    value, low, high = (number(row[name + end], digits) for end in ("", "_low", "_high"))
    return f"{value} [{low}, {high}]" if low else value


def _text(value: object, style: Format) -> str:
    text = "" if value is None else str(value)
    text = text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
    return _MARKUP.sub(r"\\\g<0>", text) if style == "markdown" else text


def _export(reader: Reader, query: str, style: Format, out: TextIO) -> None:
    file, options = reader.scratch / "export", "FORMAT json, ARRAY true"
    if style == "csv":
        options, described, columns = "FORMAT csv", reader.connection.sql(query), []
        for place, (name, kind) in enumerate(zip(described.columns, described.types, strict=True), 1):
            inert = f"regexp_replace(#{place}::VARCHAR, {literal(_FORMULA)}, '''\\1')"
            header = re.sub(_FORMULA, r"'\1", name).replace('"', '""')
            columns.append(f'{f"#{place}" if _NOT_TEXT.fullmatch(str(kind)) else inert} AS "{header}"')
        query = f"SELECT {', '.join(columns)} FROM ({query})"
    reader.connection.execute(
        f"COPY ({query}) TO {literal(file)} ({options}, TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%SZ')"
    )
    with file.open(encoding="utf-8", newline="") as text:
        shutil.copyfileobj(text, out)


def write(
    reader: Reader, query: str, style: Format, limit: int | None, for_people: Callable[[Row], Row] = dict
) -> None:
    """Print the rows. A `limit` of 0 means no limit."""
    if style in ("csv", "json"):
        _export(reader, f"{query} LIMIT {limit}" if limit else query, style, sys.stdout)
        return
    from tabulate import tabulate

    limit = DEFAULT_LIMIT if limit is None else limit
    rows = list(map(for_people, reader.rows(f"{query} LIMIT {limit + 1}" if limit else query)))
    if not rows:
        print("No rows.")
        return
    used = [name for name in rows[0] if for_people is dict or any(row[name] != "" for row in rows)]
    lines = [[_text(row[name], style) for name in used] for row in rows[: limit or None]]
    headers = [_text(name, style) for name in used]
    print(tabulate(lines, headers, "github" if style == "markdown" else "simple", disable_numparse=True))
    if len(lines) < len(rows):
        print(f"\nThese are the first {limit:,} rows. Narrow them down, or show all with `--limit 0`.")
