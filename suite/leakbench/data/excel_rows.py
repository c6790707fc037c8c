"""Reads the rows of an Excel workbook, numbered as Excel numbers them."""

import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from typing import IO, Any

from leakbench.common.errors import InputError
from leakbench.data.limits import EXPANSION_GRACE, MAX_EXPANSION, TOO_PACKED
from leakbench.data.reading import Reading, Rows
from leakbench.data.tables import HEADER_WITHIN, Table, header_at, named_rows, no_header


def excel_rows(stream: IO[bytes], reading: Reading) -> Rows:
    sheets = [sheet for sheet in _sheets(stream, reading.source) if any(map(any, sheet))]
    headers = [header_at(sheet[:HEADER_WITHIN], reading.schema) for sheet in sheets]
    tables = [(sheet, above) for sheet, above in zip(sheets, headers, strict=True) if above is not None]
    if len(tables) > 1:
        cause = f"{len(tables)} sheets hold rows; save each of those that you mean as a file of its own"
        raise InputError(reading.source, None, cause)
    if sheets and not tables:
        raise no_header(sheets[0][:HEADER_WITHIN], reading)
    for sheet, above in tables:
        reading.left_out["other sheets"] += len(sheets) - 1
        header = sheet[above]
        # A workbook does not store the empty cells at the end of a row.
        body = (cells + [""] * (len(header) - len(cells)) for cells in sheet[above + 1 :])
        yield from named_rows(sheet[: above + 1], enumerate(body, above + 2), reading, "name each column")


def _sheets(stream: IO[bytes], source: str) -> Iterator[Table]:
    import openpyxl

    try:
        parts = zipfile.ZipFile(stream).infolist()
        packed, size = sum(part.compress_size for part in parts), sum(part.file_size for part in parts)
        if size > max(EXPANSION_GRACE, MAX_EXPANSION * packed):
            raise InputError(source, None, TOO_PACKED)
        # openpyxl warns of styles that it lacks, and quotes cells in doing so.
        with warnings.catch_warnings(action="ignore"):
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # Some writers state too small a size, which would hide rows.
            tables = [[[_text(cell) for cell in row] for row in sheet.iter_rows()] for sheet in sheets]
    except InputError:
        raise
    except Exception:  # Zip, XML and workbook errors share no narrower base class.
        raise InputError(source, None, "not an Excel workbook, or a damaged one") from None
    yield from tables


def _text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, str):
        # Line ends are read as in text files.
        return str(unescape(value)).replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(value)
