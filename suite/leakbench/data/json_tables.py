"""Finds the rows in a JSON file that is one object, such as `{"data": [...]}` or a table from pandas."""

from typing import Any, NamedTuple

from leakbench.data.reading import Reading, Schema
from leakbench.data.values import Row, RowError


class Field(NamedTuple):
    value: Any
    lines: list[int]  # The first is where the value starts, and the others where each of its items does.


def is_by_column(document: Row, schema: Schema) -> bool:
    """Return whether the object holds a table column by column, as pandas and `datasets` can write one."""
    return bool(_columns(document, schema))


def _columns(document: Row, schema: Schema) -> dict[str, dict[Any, Any]]:
    """Return each column's cells by the index of their row, or nothing if the object is not such a table."""
    values = [*document.values()]
    if _all(values, list) and len(set(map(len, values))) == 1 and _lists_are_columns(document):
        columns = {name: dict(enumerate(cells)) for name, cells in document.items()}
    else:
        objects = ((name, cells) for name, cells in document.items() if isinstance(cells, dict))
        columns = {name: cells for name, cells in objects if any(map(str.isdecimal, cells))}
    return columns if columns and schema.fits([*columns]) else {}


def _lists_are_columns(document: Row) -> bool:
    """Tell columns from the lists of one row, such as its turns, or its token ids and their labels."""
    ids = document.get("input_ids", [])
    has_text = any(_all(cells, str) for cells in document.values())
    return not _all(ids, int) and (has_text or (len(ids) > 1 and _all(ids, list)))


def document_rows(fields: dict[str, Field], reading: Reading) -> list[tuple[int, Row]] | None:
    """Return the rows that the object holds, or None if it holds none.

    A row that is spread over columns has no line of its own, so it is given its number.
    """
    document = {name: field.value for name, field in fields.items()}
    if columns := _columns(document, reading.schema):
        reading.left_out["fields beside the rows"] += len(document) - len(columns)
        keys = dict.fromkeys(key for cells in columns.values() for key in cells)
        return [*enumerate(({name: cells.get(key) for name, cells in columns.items()} for key in keys), 1)]
    names, data = document.get("columns"), document.get("data")
    if _all(names, str) and _all(data, list):
        assert names and data
        if len(set(names)) < len(names) or any(len(cells) != len(names) for cells in data):
            raise RowError("`columns` does not give one name to each cell of `data`")
        return [
            *zip(
                fields["data"].lines[1:],
                (dict(zip(names, cells, strict=True)) for cells in data),
                strict=True,
            )
        ]

    def are_rows(items: Any) -> bool:
        return _all(items, dict) and reading.schema.fits([*items[0]])

    lists = [field for field in fields.values() if are_rows(field.value)]
    if not lists and are_rows([*document.values()]):
        return [(field.lines[0], _keyed(key, field.value)) for key, field in fields.items()]
    lists = lists or [field for field in fields.values() if _all(field.value, dict)][:1]
    if len(lists) > 1:
        raise RowError(f"the object holds {len(lists)} lists of rows; save each as a file of its own")
    if not lists:
        return None
    reading.left_out["fields beside the rows"] += len(fields) - 1
    return [*zip(lists[0].lines[1:], lists[0].value, strict=True)]


def _keyed(key: str, row: Row) -> Row:
    return row if key.isdecimal() or "id" in map(str.lower, row) else row | {"id": key}


def _all(items: Any, kind: type) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(item, kind) for item in items)
