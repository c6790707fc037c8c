"""Writes JSON, CSV and text files in the shape, the encoding and the line ends of the original."""

import codecs
import csv
import io
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from leakbench.data.columns import Columns
from leakbench.data.formats import format_of
from leakbench.data.json_tables import is_by_column
from leakbench.data.tables import HEADER_WITHIN
from leakbench.data.text_rows import read_header
from leakbench.data.values import Row, decode_json
from leakbench.prepare.containers import Clean, Container, Placed, contents
from leakbench.prepare.json_text import dumps

# A JSON file may hold as an escape what its encoding has no bytes for.
_ESCAPE = "leakbench.json"
codecs.register_error(_ESCAPE, lambda e: (json.dumps(e.object[e.start : e.end])[1:-1], e.end))


@dataclass(frozen=True)
class Spelling:
    encoding: str
    line_end: str

    def encoded(self, pieces: Iterable[str], errors: str) -> Iterator[bytes]:
        return codecs.iterencode(pieces, self.encoding, errors)


def text_container(path: Path, rows: Sequence[Row], columns: Columns, encoding: str | None) -> Container:
    raw = contents(path)
    if not encoding or codecs.lookup(encoding).name == "utf-8":
        encoding = "utf-8-sig" if raw.startswith(codecs.BOM_UTF8) else "utf-8"
    text = raw.decode(encoding, "surrogateescape")
    spelling = Spelling(encoding, "\r\n" if text[: text.find("\n") + 1].endswith("\r\n") else "\n")
    if format_of(path) not in (".csv", ".tsv", ".txt"):
        return _json_container(text.strip(), rows, columns, spelling)
    is_lines = format_of(path) == ".txt" and all([*row] == ["text"] for row in rows)
    top = [*itertools.islice(io.StringIO(text, newline=None), HEADER_WITHIN)]
    if is_lines or not (found := read_header(top, columns)):
        return Lines(spelling)
    return Table(spelling, tuple(found[0][-1]), found[1])


def _json_container(text: str, rows: Sequence[Row], columns: Columns, spelling: Spelling) -> Container:
    if not text.startswith("{"):
        return JsonRows(spelling, is_array=bool(text))
    document, end = decode_json(text, 0)
    if end < len(text) or (columns.fits([*document]) and not is_by_column(document, columns)):
        return JsonRows(spelling, is_array=False)
    return JsonDocument(spelling, document, is_by_column(document, columns), rows)


@dataclass(frozen=True)
class Lines:
    spelling: Spelling

    def packed(self, rows: Sequence[Placed], clean: Clean) -> Iterator[bytes]:
        lines = (placed.row["text"] + self.spelling.line_end for placed in rows)
        return self.spelling.encoded(lines, "surrogateescape")


@dataclass(frozen=True)
class Table:
    spelling: Spelling
    header: tuple[str, ...]
    delimiter: str

    def packed(self, rows: Sequence[Placed], clean: Clean) -> Iterator[bytes]:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self.delimiter, lineterminator=self.spelling.line_end)
        writer.writerow(self.header)
        writer.writerows(placed.row.values() for placed in rows)
        return self.spelling.encoded([text.getvalue()], "surrogateescape")


@dataclass(frozen=True)
class JsonRows:
    """An array gets a row to a line too, so that the line of a finding names one row."""

    spelling: Spelling
    is_array: bool

    def packed(self, rows: Sequence[Placed], clean: Clean) -> Iterator[bytes]:
        end = self.spelling.line_end
        if self.is_array:
            return self.spelling.encoded([_spread([placed.row for placed in rows], end), end], _ESCAPE)
        return self.spelling.encoded((dumps(placed.row) + end for placed in rows), _ESCAPE)


@dataclass(frozen=True, eq=False)
class JsonDocument:
    """One object that holds all the rows, in any of the shapes that `data/json_tables.py` reads."""

    spelling: Spelling
    document: Row = field(repr=False)
    by_column: bool
    original: Sequence[Row] = field(repr=False)

    def packed(self, rows: Sequence[Placed], clean: Clean) -> Iterator[bytes]:
        end, document = self.spelling.line_end, self.document
        holder = next((name for name, value in document.items() if value == self.original), None)
        if self.by_column:
            written = self._columns(rows, clean)
        elif holder is not None:
            written = {holder: [placed.row for placed in rows]}
        elif isinstance(document.get("data"), list):
            written = {"columns": document["columns"], "data": [[*each.row.values()] for each in rows]}
            if isinstance(index := document.get("index"), list) and len(index) == len(self.original):
                written["index"] = _keys(index, rows, clean)
        else:
            written, document = self._keyed(rows, clean), {}
        whole = {name: written[name] if name in written else clean(value) for name, value in document.items()}
        fields = (f"{dumps(name)}: {_spread(value, end)}" for name, value in (whole or written).items())
        return self.spelling.encoded(["{", end, f",{end}".join(fields), end, "}", end], _ESCAPE)

    def _columns(self, rows: Sequence[Placed], clean: Clean) -> Row:
        columns = {name: [placed.row.get(name) for placed in rows] for name in self.original[0]}
        if all(isinstance(self.document[name], list) for name in columns):
            return dict(columns)
        index = [*dict.fromkeys(key for name in columns for key in self.document[name])]
        keys = _keys(index, rows, clean)
        return {name: dict(zip(keys, cells, strict=True)) for name, cells in columns.items()}

    def _keyed(self, rows: Sequence[Placed], clean: Clean) -> Row:
        # The reader lends a row its key as an `id`.
        lent = not any("id" in row for row in self.document.values())
        return {
            key: {name: cell for name, cell in placed.row.items() if not (lent and name == "id")}
            for key, placed in zip(_keys([*self.document], rows, clean), rows, strict=True)
        }


def _keys(index: Sequence[Any], rows: Sequence[Placed], clean: Clean) -> list[Any]:
    """Return each row's key. A new row, or one whose key is a personal value, gets an unused number."""
    taken = set(map(str, index))
    kind = int if isinstance(index[0], int) else str
    unused = (kind(number) for number in itertools.count() if str(number) not in taken)
    keys = (None if placed.number is None else index[placed.number] for placed in rows)
    return [key if key is not None and clean(key) == key else next(unused) for key in keys]


def _spread(value: Any, line_end: str) -> str:
    if not isinstance(value, list) or not value:
        return dumps(value)
    return "[" + line_end + f",{line_end}".join(map(dumps, value)) + line_end + "]"
