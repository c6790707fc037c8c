"""Reads the rows of CSV, TSV and text files, with their line numbers."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TextIO

from leakbench.common.errors import InputError
from leakbench.data.columns import Columns, look_like_names
from leakbench.data.limits import MAX_ROW_SIZE, TOO_LONG
from leakbench.data.values import NOT_UTF8, Row, is_unicode, unpacked

DELIMITERS = ",;\t|"
HEADER_WITHIN = 20  # The header must be within this many lines of the top.


def line_rows(stream: TextIO, source: str) -> Iterator[tuple[int, Row]]:
    for number, line in enumerate(_lines(stream, source), 1):
        if number == 1 and isinstance(unpacked(line), dict):
            raise InputError(source, number, "this is JSON lines; give the file a name that ends in .jsonl")
        if line.strip():
            yield number, {"text": line.removesuffix("\n")}


def table_rows(
    stream: TextIO, source: str, columns: Columns, left_out: Counter[str]
) -> Iterator[tuple[int, Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_SIZE))
    lines = _lines(stream, source)
    top = list(islice(lines, HEADER_WITHIN))
    if not any(line.strip() for line in top):
        return
    above, delimiter = _find_header(top, source, columns)
    left_out["lines above the header"] += sum(_filled(line, delimiter) > 0 for line in top[:above])
    header = _cells(top[above], delimiter)
    if repeated := columns.repeated(header):
        raise InputError(source, above + 1, f"two columns are named `{repeated}`; rename one")

    # A space after the delimiter is part of the cell, unless the header has one too.
    dialect = {"delimiter": delimiter, "skipinitialspace": f"{delimiter} " in top[above], "strict": True}
    for line, cells in _parse(chain(top[above + 1 :], lines), dialect, source, above + 2):
        if not any(map(str.strip, cells)):
            continue
        if cells == header:
            left_out["repeated headers"] += 1
            continue
        # Some writers add empty cells at the end of a row, and some leave them off.
        too_many = len(cells) > len(header) and any(map(str.strip, cells[len(header) :]))
        if too_many or (len(cells) < len(header) and not columns.layout(header[: len(cells)]).complete):
            cause = f"the header has {len(header)} cells and this row {len(cells)}"
            raise InputError(source, line, f"{cause}; quote cells that hold {delimiter!r} or a line break")
        yield line, dict(zip(header, cells, strict=False))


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


def _find_header(top: list[str], source: str, columns: Columns) -> tuple[int, str]:
    """Return the index and the delimiter of the first line that names the columns of a known convention."""
    for index, line in enumerate(top):
        for delimiter in DELIMITERS:
            layout = columns.layout(_cells(line, delimiter))
            # One known name under a full row is more likely a cell that says "text" than a header.
            if layout.complete and (
                layout.instruction or all(_filled(title, delimiter) < 2 for title in top[:index])
            ):
                return index, delimiter
    # No header was found. The error lists the columns of the first line with several cells, since a title has
    # only one, or else those of the first line.
    rows = [(index, max((_cells(line, d) for d in DELIMITERS), key=len)) for index, line in enumerate(top)]
    rows = [(index, cells) for index, cells in rows if any(cells)] or rows
    wide = next((row for row in rows if sum(map(bool, row[1])) > 1), rows[0])
    index, names = wide if look_like_names(wide[1]) else rows[0]
    raise InputError(source, index + 1, columns.advice(names) if is_unicode(top[index]) else NOT_UTF8)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _filled(line: str, delimiter: str) -> int:
    return sum(bool(cell.strip()) for cell in _cells(line, delimiter))
