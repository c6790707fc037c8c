"""Reads the rows of CSV, TSV and text files, with their line numbers."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TextIO

from leakbench.common.errors import InputError
from leakbench.data.limits import MAX_ROW_SIZE, TOO_LONG
from leakbench.data.names import is_usual
from leakbench.data.reading import Reading, Rows, Schema
from leakbench.data.tables import HEADER_WITHIN, Table, filled, header_at, named_rows, no_header
from leakbench.data.values import NOT_UTF8, is_unicode, unpacked

DELIMITERS = ",;\t|"


def line_rows(stream: TextIO, reading: Reading) -> Rows:
    """Read a text from each line, unless the file is a table, as Excel saves under the name of .txt."""
    top, rest = _top(stream, reading.source)
    if found := read_header(top, reading.schema):
        titles, delimiter = found
        # A sentence may start with "Text," but hardly with "Text" and a tab.
        if filled(titles[-1]) > 1 and (delimiter == "\t" or reading.schema.surely_fits(titles[-1])):
            yield from _table(top, rest, reading)
            return
    first = next(filter(str.strip, top), "").strip()
    if "\t" in first and all(map(is_usual, first.split("\t"))):
        raise no_header([_cells(line, "\t") for line in top], reading)
    if isinstance(unpacked(first), dict) or first in ("[", "{") or first.startswith('[{"'):
        raise InputError(reading.source, 1, "this is JSON; give the file a name that ends in .jsonl")
    for number, line in enumerate(chain(top, rest), 1):
        if line.strip():
            yield number, {"text": line.removesuffix("\n")}


def table_rows(stream: TextIO, reading: Reading) -> Rows:
    top, rest = _top(stream, reading.source)
    if any(line.strip() for line in top):
        yield from _table(top, rest, reading)


def _top(stream: TextIO, source: str) -> tuple[list[str], Iterator[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_SIZE))
    lines = _lines(stream, source)
    top = list(islice(lines, HEADER_WITHIN))
    # UTF-16 with no byte-order mark is often valid UTF-8, with a zero byte after each letter.
    if top and top[0][:8].count("\0") > 2:
        raise InputError(source, 1, NOT_UTF8)
    return top, lines


def _table(top: list[str], rest: Iterator[str], reading: Reading) -> Rows:
    if not (found := read_header(top, reading.schema)):
        for number, line in enumerate(top, 1):
            if not is_unicode(line):
                raise InputError(reading.source, number, NOT_UTF8)
        raise no_header([max((_cells(line, d) for d in DELIMITERS), key=len) for line in top], reading)
    titles, delimiter = found
    # A space after the delimiter is part of the cell, unless the header has one too.
    spaced = f"{delimiter} " in top[len(titles) - 1]
    dialect = {"delimiter": delimiter, "skipinitialspace": spaced, "strict": True}
    body = _parse(chain(top[len(titles) :], rest), dialect, reading.source, len(titles) + 1)
    yield from named_rows(titles, body, reading, f"quote cells that hold {delimiter!r} or a line break")


def _lines(stream: TextIO, source: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_ROW_SIZE + 1), ""), 1):
        if len(line) > MAX_ROW_SIZE:
            raise InputError(source, number, TOO_LONG)
        yield line


def _parse(
    lines: Iterator[str], dialect: dict[str, Any], source: str, first: int
) -> Iterator[tuple[int, list[str]]]:
    start, size = first, 0

    def measured() -> Iterator[str]:
        nonlocal size
        for line in lines:
            size += len(line)
            if size > MAX_ROW_SIZE:
                raise InputError(source, start, f"a quote is not closed, or {TOO_LONG}")
            yield line

    reader = csv.reader(measured(), **dialect)
    try:
        for cells in reader:
            yield start, cells
            start, size = first + reader.line_num, 0
    except csv.Error:
        cause = "a quoted cell is not closed, or a quote inside it is not doubled"
        raise InputError(source, start, cause) from None


def read_header(top: list[str], schema: Schema) -> tuple[Table, str] | None:
    """Return the rows down to the header, and the delimiter that makes the earliest line a header."""
    found = []
    for delimiter in DELIMITERS:
        rows = [_cells(line, delimiter) for line in top]
        if (index := header_at(rows, schema)) is not None:
            found.append((rows[: index + 1], delimiter))
    return min(found, key=lambda option: len(option[0]), default=None)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
