"""Gathers rows into records, and counts what is left out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from leakbench.common.errors import InputError
from leakbench.common.records import Record
from leakbench.data.columns import Columns, Layout
from leakbench.data.conventions import UnusableRowError, read_messages
from leakbench.data.tools import tool_definitions
from leakbench.data.values import Row, RowError, as_text


@dataclass(frozen=True)
class Dataset:
    records: list[Record]
    left_out: dict[str, int]  # This counts what was left out by reason, such as "duplicate rows" (a plural).


def gather(rows: Iterable[tuple[int, Row]], source: str, columns: Columns, left_out: Counter[str]) -> Dataset:
    layouts: dict[tuple[str, ...], Layout] = {}  # The rows of one JSON file may have different keys.
    records: dict[object, Record] = {}
    for line, row in rows:
        names = tuple(row)
        try:
            layout = layouts.get(names) or layouts.setdefault(names, _layout(names, columns))
            record = _record(row, layout, source, line, left_out)
        except RowError as error:
            raise InputError(source, line, str(error)) from None
        except UnusableRowError as reason:
            left_out[str(reason)] += 1
            continue
        content = (record.messages, record.tools) if record.tools else record.messages
        if records.setdefault(content, record) is not record:
            left_out["duplicate rows"] += 1

    if not layouts:
        raise InputError(source, None, "there are no rows")
    found = list(dict.fromkeys(name for names in layouts for name in names))
    if not records or columns.missing(found):
        reasons = ", ".join(f"{reason}: {count}" for reason, count in (+left_out).items())
        raise InputError(source, None, columns.advice(found, f"there are no usable rows ({reasons})"))
    return Dataset(list(records.values()), dict(+left_out))


def _layout(names: tuple[str, ...], columns: Columns) -> Layout:
    layout = columns.layout(names)
    if names and not (layout.complete or layout.instruction or layout.response):
        raise RowError(columns.advice(names))
    if repeated := columns.repeated(names):
        raise RowError(f"two columns are named `{repeated}`; rename one")
    return layout


def _record(row: Row, layout: Layout, source: str, line: int, left_out: Counter[str]) -> Record:
    record = Record(
        read_messages(row, layout, left_out),
        source,
        line,
        as_text(row[layout.group], f"`{layout.group}`").strip() or None if layout.group else None,
        tool_definitions(row[layout.tools]) if layout.tools else "",
    )
    if not any(record.pairs()):
        raise UnusableRowError("rows with no answer")
    return record
