"""Opens a data file and reads it in the format that its name gives."""

import gzip
import io
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from leakbench.common.errors import InputError
from leakbench.data.arrow_rows import parquet_rows
from leakbench.data.columns import Columns
from leakbench.data.dataset import Dataset, gather
from leakbench.data.json_rows import json_rows
from leakbench.data.limits import EXPANSION_GRACE, MAX_EXPANSION
from leakbench.data.text_rows import line_rows, table_rows
from leakbench.data.values import Row

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".parquet")


def read_file(path: Path, columns: Mapping[str, str] | None = None, group: str | None = None) -> Dataset:
    """Read a file's records. `columns` maps a part, such as `instruction`, to its column in the file."""
    source = str(path)
    named = Columns(source, columns, group)
    left_out: Counter[str] = Counter()
    try:
        with path.open("rb") as file:
            return gather(_rows(file, source, named, left_out), source, named, left_out)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(source, None, "not a gzip file, or a damaged one") from None
    except OSError as error:
        raise InputError(source, None, f"cannot be read: {error.strerror}") from None


def _rows(file: Any, source: str, columns: Columns, left_out: Counter[str]) -> Iterator[tuple[int, Row]]:
    suffix = Path(source.lower().removesuffix(".gz")).suffix
    if suffix not in SUFFIXES:
        cause = f"unknown format; the name must end in one of {', '.join(SUFFIXES)}, with or without .gz"
        raise InputError(source, None, cause)
    if source.lower().endswith(".gz"):
        file = io.BufferedReader(_BoundedGzip(file, source))
    if suffix == ".parquet":
        yield from parquet_rows(file if file.seekable() else io.BytesIO(file.read()), source)
        return
    # Bad bytes are let through as surrogates, so that the row that holds them can be named.
    with io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape") as text:
        if suffix in (".csv", ".tsv"):
            yield from table_rows(text, source, columns, left_out)
        elif suffix == ".txt":
            yield from line_rows(text, source)
        else:
            yield from json_rows(text, source)


class _BoundedGzip(io.RawIOBase):
    def __init__(self, packed: io.BufferedReader, source: str) -> None:
        self._packed = packed
        self._unpacked = gzip.GzipFile(fileobj=packed)
        self._source = source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._unpacked.readinto(buffer)
        if self._unpacked.tell() > max(EXPANSION_GRACE, MAX_EXPANSION * self._packed.tell()):
            cause = f"it unpacks to over the limit of {MAX_EXPANSION} times its size; unpack it first"
            raise InputError(self._source, None, cause)
        return count
